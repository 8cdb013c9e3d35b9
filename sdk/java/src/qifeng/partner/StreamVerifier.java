package qifeng.partner;

import static qifeng.partner.AnswerException.Kind.BROKEN_CHAIN;
import static qifeng.partner.AnswerException.Kind.ENDED;
import static qifeng.partner.AnswerException.Kind.MALFORMED;
import static qifeng.partner.AnswerException.Kind.PLAINTEXT;
import static qifeng.partner.AnswerException.Kind.TASK_ORDER;
import static qifeng.partner.AnswerException.Kind.TOO_LARGE;
import static qifeng.partner.Sm.ascii;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Queue;

/** Follows a stream's hash chain, and holds each event until a seal covers it (section 6). */
final class StreamVerifier {
  private static final int MAX_RUN_FRAMES = 4096;
  private static final int MAX_RUN_BYTES = 1 << 20;
  private static final byte[] NO_SEAL = ascii("{}");
  private static final String REASONS = "complete|upstream_error|denied|expired|limit|unavailable";

  private final Verifier verifier;
  private final Transport transport;
  private final FrameReader frames;
  private final List<Meta> held = new ArrayList<>();
  private final Queue<Event> released = new ArrayDeque<>();

  private Head head;
  private boolean headSealed;
  private byte[] start;
  private byte[] chain;
  private long count;
  private String taskId;
  private long taskSeq;
  private String cursor;
  private String reason;
  private AnswerException failure;

  StreamVerifier(Verifier verifier, Transport transport) {
    this.verifier = verifier;
    this.transport = transport;
    frames = new FrameReader(transport);
    taskId = verifier.taskId;
    taskSeq = verifier.resumeAfter;
    cursor = verifier.cursor;
  }

  Head start() throws AnswerException {
    advance();
    return head;
  }

  Event next() throws AnswerException {
    while (!released.isEmpty() || reason == null) {
      Event event = released.poll();
      if (event == null) {
        advance();
      } else {
        cursor = event.taskId() == null ? cursor : event.id();
        if (!event.withheld) {
          return event;
        }
      }
    }
    if (!reason.equals("complete")) {
      throw new AnswerException(ENDED, "the bank ended the stream: " + reason, reason, null);
    }
    return null;
  }

  String cursor() {
    return cursor;
  }

  void close() {
    transport.close();
  }

  /** Reads as far as the next seal. A failure is final. */
  private void advance() throws AnswerException {
    if (failure != null) {
      throw failure;
    }
    try {
      readRun();
    } catch (AnswerException e) {
      failure = e;
      throw e;
    } finally {
      held.clear();
      if (failure != null || reason != null) {
        close();
      }
    }
  }

  private void readRun() throws AnswerException {
    for (int unsealed = 1, bytes = 0;; unsealed++) {
      Frame frame = frames.next();
      String ending = null;
      MALFORMED.unless((head == null) == frame.type.equals(Frame.STARTED),
          "a stream has one started frame, which comes first");
      if (head == null) {
        started(frame.record);
      } else if (frame.type.equals(Frame.EVENT)) {
        event(new Meta(frame.record, frame.payload));
      } else {
        ending = completed(frame.record);
      }
      if (ending != null || !Arrays.equals(frame.seal, NO_SEAL)) {
        Seal.verify(frame.seal, chain, verifier.partner);
        release();
        reason = ending;
        return;
      }
      bytes += frame.size;
      TOO_LARGE.unless(unsealed <= MAX_RUN_FRAMES && bytes <= MAX_RUN_BYTES,
          "over 4,096 frames or 1 MiB came without a seal");
    }
  }

  private void started(byte[] record) throws AnswerException {
    head = verifier.head(record);
    MALFORMED.unless(head.status == 200, "a stream's status is not 200");
    TASK_ORDER.unless(
        head.resumeAfter == verifier.resumeAfter, "the stream does not resume at the cursor");
    start = Sm.hash(ascii("BANK-SSE-STARTED-v1\n"), record);
    chain = start;
  }

  private void event(Meta meta) throws AnswerException {
    BROKEN_CHAIN.unless(meta.position == ++count, "an event is missing or out of place");
    MALFORMED.unless(!meta.encrypted || head.contentKey != null, "ciphertext has no key");
    PLAINTEXT.unless(meta.encrypted || meta.withheld || !verifier.partner.requiresEncryption(),
        "an event is not encrypted");
    if (meta.taskId != null) {
      TASK_ORDER.unless(taskId == null || taskId.equals(meta.taskId), "another task's event came");
      TASK_ORDER.unless(
          taskSeq == 0 || meta.taskSeq == taskSeq + 1, "a task's event is missing or repeated");
      taskId = meta.taskId;
      taskSeq = meta.taskSeq;
    }
    chain = Sm.hash(ascii("BANK-SSE-EVENT-v1\n"), chain, Sm.hash(meta.payload), meta.record);
    held.add(meta);
  }

  private String completed(byte[] record) throws AnswerException {
    Members summary = RecordParser.parse("summary", record);
    BROKEN_CHAIN.unless(summary.number("event_count") == count
        && Arrays.equals(summary.hash("final_chain_hash"), chain), "the summary is of other events");
    String ending = summary.string("reason", REASONS);
    summary.end();
    chain = Sm.hash(ascii("BANK-SSE-COMPLETED-v1\n"), chain, record);
    return ending;
  }

  /** Releases all that is held, or nothing. */
  private void release() throws AnswerException {
    if (!headSealed && head.contentKey != null) {
      head.contentKey.unwrap(verifier.partner);
    }
    headSealed = true;
    List<Event> events = new ArrayList<>();
    for (Meta meta : held) {
      byte[] payload = meta.payload;
      if (meta.encrypted) {
        byte[] associated = org.bouncycastle.util.Arrays.concatenate(start, meta.record);
        payload = head.contentKey.decrypt(meta.position, associated, payload);
      }
      String data = Wire.utf8(payload, "an event");
      MALFORMED.unless(data.indexOf('\r') < 0, "an event holds a carriage return");
      events.add(new Event(meta, data));
    }
    released.addAll(events);
  }
}
