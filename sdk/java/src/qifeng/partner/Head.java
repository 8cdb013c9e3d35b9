package qifeng.partner;

import static qifeng.partner.AnswerException.Kind.UNSUPPORTED;

import java.util.Map;
import java.util.TreeMap;
import org.bouncycastle.util.encoders.Hex;

/** The record that starts every answer (section 4). */
final class Head {
  private static final String NEVER_SEALED =
      "content-length|content-encoding|set-cookie|" + Wire.HOP_BY_HOP;

  final String appId;
  final byte[] requestDigest;
  final int status;
  final Map<String, String> headers = new TreeMap<>(String.CASE_INSENSITIVE_ORDER);
  /** 0 if there is none. */
  final long resumeAfter;
  /** Null if there is none. */
  final ContentKey contentKey;

  Head(byte[] record) throws AnswerException {
    Members head = RecordParser.parse("head", record);
    UNSUPPORTED.unless(head.number("version") == 1, "the head's version is not 1");
    UNSUPPORTED.unless(head.string("suite").equals("SM2-SM3-SM4GCM"), "the suite is unknown");
    appId = head.string("app_id");
    requestDigest = head.hash("request_digest");
    status = (int) head.number("status", 200, 599);
    resumeAfter = head.has("resume_after") ? head.number("resume_after", 1, Long.MAX_VALUE) : 0;
    byte[] responseId = Hex.decode(head.hex("response_id", 16));
    contentKey =
        head.has("encryption") ? new ContentKey(head.object("encryption"), responseId) : null;
    Members sealed = head.object("headers");
    for (String name : sealed.names()) {
      head.check(name.matches(Wire.TOKEN) && !name.matches(".*[A-Z].*|" + NEVER_SEALED), "headers");
      headers.put(name, sealed.string(name));
    }
    head.end();
  }
}
