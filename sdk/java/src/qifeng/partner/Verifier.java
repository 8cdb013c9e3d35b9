package qifeng.partner;

import static qifeng.partner.AnswerException.Kind.BROKEN_CHAIN;
import static qifeng.partner.AnswerException.Kind.MALFORMED;
import static qifeng.partner.AnswerException.Kind.PLAINTEXT;
import static qifeng.partner.AnswerException.Kind.WRONG_REQUEST;
import static qifeng.partner.Sm.ascii;

import java.util.Arrays;

/** What the answer to one request must match, and the check of a whole one (section 5). */
final class Verifier {
  final Partner partner;
  private final byte[] requestDigest;
  /** The task and the cursor that the request names: null and 0 if it names none. */
  String taskId;
  String cursor;
  long resumeAfter;

  Verifier(Partner partner, byte[] requestDigest) {
    this.partner = partner;
    this.requestDigest = requestDigest;
  }

  Answer verify(Transport transport) throws AnswerException {
    if (transport.isStream()) {
      StreamVerifier stream = new StreamVerifier(this, transport);
      return new Answer(stream.start(), null, stream);
    }
    try {
      return whole(transport);
    } finally {
      transport.close();
    }
  }

  Head head(byte[] record) throws AnswerException {
    Head head = new Head(record);
    WRONG_REQUEST.unless(head.appId.equals(partner.appId()), "the answer is for another app");
    WRONG_REQUEST.unless(
        Arrays.equals(head.requestDigest, requestDigest), "the answer is to another request");
    return head;
  }

  private Answer whole(Transport transport) throws AnswerException {
    transport.requireSealed();
    byte[] record = transport.record("Bank-Head");
    Head head = head(record);
    MALFORMED.unless(head.resumeAfter == 0, "a whole answer has resume_after");
    BROKEN_CHAIN.unless(head.status == transport.status, "the status is not the sealed one");
    byte[] body = transport.readAll();
    byte[] start = Sm.hash(ascii("BANK-RESPONSE-v1\n"), record);
    byte[] chain = Sm.hash(ascii("BANK-BODY-v1\n"), start, Sm.hash(body));
    Seal.verify(transport.record("Bank-Seal"), chain, partner);
    if (head.contentKey == null) {
      PLAINTEXT.unless(!partner.requiresEncryption() || head.status >= 400 || body.length == 0,
          "the body is not encrypted");
    } else {
      head.contentKey.unwrap(partner);
      body = head.contentKey.decrypt(0, start, body);
      MALFORMED.unless(body.length > 0, "an empty body is encrypted");
    }
    return new Answer(head, body, null);
  }
}
