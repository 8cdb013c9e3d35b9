package qifeng.partner;

import static java.nio.charset.StandardCharsets.UTF_8;
import static qifeng.partner.AnswerException.Kind.TOO_LARGE;
import static qifeng.partner.AnswerException.Kind.TRUNCATED;

import java.io.ByteArrayOutputStream;

/** Splits an event stream by the WHATWG rules. It waits for no byte beyond a frame's blank line. */
final class FrameReader {
  /** The largest payload as base64, two records, and room for line feeds and a field's name. */
  private static final int MAX_FRAME = Meta.MAX_PAYLOAD / 3 * 4 + 2 * RecordParser.MAX_RECORD + 16;

  private final Transport transport;
  private final byte[] buffer = new byte[16 << 10];
  private int at;
  private int end;
  private boolean afterCr;
  private boolean begun;

  FrameReader(Transport transport) {
    this.transport = transport;
  }

  Frame next() throws AnswerException {
    String type = "";
    ByteArrayOutputStream data = null;
    for (String line = line(); !line.isEmpty() || data == null; line = line()) {
      if (line.isEmpty()) {
        type = "";
      } else if (isField(line, "event")) {
        type = value(line, "event");
      } else if (isField(line, "data")) {
        if (data == null) {
          data = new ByteArrayOutputStream();
        } else {
          data.write('\n');
        }
        byte[] value = value(line, "data").getBytes(UTF_8);
        append(data, value, 0, value.length);
      }
    }
    return new Frame(type, data.toByteArray());
  }

  private static boolean isField(String line, String name) {
    return line.startsWith(name) && (line.equals(name) || line.charAt(name.length()) == ':');
  }

  private static String value(String line, String name) {
    int start = name.length() + (line.startsWith(": ", name.length()) ? 2 : 1);
    return line.substring(Math.min(start, line.length()));
  }

  private String line() throws AnswerException {
    fill();
    if (afterCr && buffer[at] == '\n') {
      at++;
    }
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    do {
      fill();
      int start = at;
      while (at < end && buffer[at] != '\n' && buffer[at] != '\r') {
        at++;
      }
      append(bytes, buffer, start, at - start);
    } while (at == end);
    afterCr = buffer[at++] == '\r';
    String line = Wire.utf8(bytes.toByteArray(), "the stream");
    boolean bom = !begun && line.startsWith("\ufeff");
    begun = true;
    return bom ? line.substring(1) : line;
  }

  private void fill() throws AnswerException {
    while (at == end) {
      at = 0;
      end = transport.read(buffer);
      TRUNCATED.unless(end >= 0, "the stream stopped before its sealed ending");
    }
  }

  private static void append(ByteArrayOutputStream to, byte[] bytes, int start, int length)
      throws AnswerException {
    TOO_LARGE.unless(to.size() + length <= MAX_FRAME, "a frame is too large for a 16 MiB payload");
    to.write(bytes, start, length);
  }
}
