package qifeng.partner;

import static qifeng.partner.AnswerException.Kind.MALFORMED;

import java.util.Arrays;

/** A frame's data, split at its first and last line feed. */
final class Frame {
  static final String STARTED = "bank.stream-started";
  static final String EVENT = "bank.signed-event";
  private static final String COMPLETED = "bank.stream-completed";

  final String type;
  final int size;
  final byte[] record;
  /** Null but in an event. */
  final byte[] payload;
  final byte[] seal;

  Frame(String type, byte[] data) throws AnswerException {
    boolean event = type.equals(EVENT);
    MALFORMED.unless(
        event || type.equals(STARTED) || type.equals(COMPLETED), "a frame's type is unknown");
    int first = 0;
    while (first < data.length && data[first] != '\n') {
      first++;
    }
    int last = data.length - 1;
    while (last > first && data[last] != '\n') {
      last--;
    }
    MALFORMED.unless(event ? first < last : first == last, "a frame has too few or too many lines");
    this.type = type;
    size = data.length;
    record = Arrays.copyOf(data, first);
    payload = event ? Arrays.copyOfRange(data, first + 1, last) : null;
    seal = Arrays.copyOfRange(data, last + 1, data.length);
  }
}
