package qifeng.partner;

import static qifeng.partner.AnswerException.Kind.MALFORMED;
import static qifeng.partner.AnswerException.Kind.TOO_LARGE;

/** An event frame's meta record, with its payload as it is hashed (section 6.1). */
final class Meta {
  static final int MAX_PAYLOAD = 16 << 20;

  final byte[] record;
  final byte[] payload;
  final long position;
  final boolean encrypted;
  final boolean withheld;
  final String type;
  /** A task event's is its cursor. */
  final String id;
  /** Null, 0 and false outside a task. */
  final String taskId;
  final long taskSeq;
  final boolean resync;

  Meta(byte[] record, byte[] text) throws AnswerException {
    this.record = record;
    Members meta = RecordParser.parse("meta", record);
    position = meta.number("stream_chunk_seq");
    encrypted = meta.string("payload_mode", "plaintext|ciphertext").equals("ciphertext");
    withheld = meta.flag("withheld");
    type = meta.optional("event");
    meta.check(!"message".equals(type), "event");
    taskId = meta.optional("task_id");
    if (taskId == null) {
      taskSeq = 0;
      resync = false;
      id = meta.optional("id");
    } else {
      taskSeq = meta.number("task_event_seq", 1, Long.MAX_VALUE);
      resync = meta.flag("resync");
      id = meta.hex("task_epoch", 8) + "-" + taskSeq;
    }
    meta.end();
    MALFORMED.unless(!withheld || !encrypted && text.length == 0, "a withheld event has content");
    payload = encrypted ? Wire.base64(text, "the ciphertext") : text;
    TOO_LARGE.unless(payload.length <= MAX_PAYLOAD, "a payload is over 16 MiB");
  }
}
