package qifeng.partner;

import static qifeng.partner.AnswerException.Kind.MALFORMED;
import static qifeng.partner.AnswerException.Kind.TOO_LARGE;
import static qifeng.partner.AnswerException.Kind.UNSEALED;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.zip.GZIPInputStream;

/** An HTTP response, of which nothing is believed yet. */
final class Transport {
  private static final int MAX_BODY = 64 << 20;
  private static final String REFUSALS = "malformed_request|wrong_authority|unknown_key"
      + "|stale_timestamp|bad_signature|too_large|body_mismatch|unavailable|replayed";

  final int status;
  private final Map<String, String> headers = new TreeMap<>(String.CASE_INSENSITIVE_ORDER);
  private InputStream body;
  private boolean gzipped;

  Transport(int status, Map<String, List<String>> headers, InputStream body) {
    this.status = status;
    this.body = body == null ? new ByteArrayInputStream(new byte[0]) : body;
    headers.forEach((name, values) -> {
      if (name != null) { // HttpURLConnection keeps the status line there
        values.forEach(value -> this.headers.merge(name, value.trim(), (a, b) -> a + ", " + b));
      }
    });
    gzipped = header("Content-Encoding").equalsIgnoreCase("gzip");
  }

  boolean isStream() {
    return status == 200 && !headers.containsKey("Bank-Head")
        && header("Content-Type").matches("(?i)text/event-stream[ \t]*(;.*)?");
  }

  void requireSealed() throws AnswerException {
    if (!headers.containsKey("Bank-Head") || !headers.containsKey("Bank-Seal")) {
      String code = header("Bank-Error").matches(REFUSALS) ? header("Bank-Error") : null;
      String message = "HTTP " + status + " without a seal" + (code == null ? "" : ": " + code);
      throw new AnswerException(UNSEALED, message, code, null);
    }
  }

  byte[] record(String name) throws AnswerException {
    MALFORMED.unless(!header(name).contains(","), name + " is repeated");
    return Wire.base64(Sm.ascii(header(name)), name);
  }

  /** Reads what has arrived, and returns -1 at the end. */
  int read(byte[] buffer) throws AnswerException {
    try {
      if (gzipped) {
        body = new GZIPInputStream(body);
        gzipped = false;
      }
      return body.read(buffer);
    } catch (IOException e) {
      throw AnswerException.cut(e);
    }
  }

  byte[] readAll() throws AnswerException {
    ByteArrayOutputStream all = new ByteArrayOutputStream();
    byte[] buffer = new byte[16 << 10];
    for (int n = read(buffer); n >= 0; n = read(buffer)) {
      TOO_LARGE.unless(all.size() + n <= MAX_BODY, "the body is over 64 MiB");
      all.write(buffer, 0, n);
    }
    return all.toByteArray();
  }

  void close() {
    try {
      body.close();
    } catch (IOException ignored) {
      // No verdict depends on it, and it must not hide one.
    }
  }

  private String header(String name) {
    return headers.getOrDefault(name, "");
  }
}
