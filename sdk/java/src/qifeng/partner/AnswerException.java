package qifeng.partner;

import java.io.IOException;

/** An answer failed a check, was cut short, or is a stream that the bank ended early. */
public final class AnswerException extends IOException {
  private static final long serialVersionUID = 1;

  /** The error classes of docs/reviewers/vectors.md, and ENDED. */
  public enum Kind {
    /** No seal, so it proves nothing: not even that the request was not carried out. */
    UNSEALED,
    /** The input stopped before its sealed ending. A task can be resumed from its cursor. */
    TRUNCATED,
    /** The bank sealed an ending other than "complete". */
    ENDED,
    MALFORMED,
    UNSUPPORTED,
    TOO_LARGE,
    WRONG_REQUEST,
    BROKEN_CHAIN,
    UNTRUSTED_KEY,
    BAD_SEAL,
    TASK_ORDER,
    DECRYPTION,
    PLAINTEXT;

    AnswerException because(String message) {
      return new AnswerException(this, message, null, null);
    }

    void unless(boolean holds, String message) throws AnswerException {
      if (!holds) {
        throw because(message);
      }
    }
  }

  private final Kind kind;
  private final String reason;

  AnswerException(Kind kind, String message, String reason, Throwable cause) {
    super(kind + ": " + message, cause);
    this.kind = kind;
    this.reason = reason;
  }

  static AnswerException cut(IOException cause) {
    return new AnswerException(Kind.TRUNCATED, "the answer could not be read", null, cause);
  }

  /** Returns what went wrong. */
  public Kind kind() {
    return kind;
  }

  /**
   * Returns the summary's reason for ENDED, and for UNSEALED the Bank-Error code, which nothing
   * vouches for. Otherwise it is null.
   */
  public String reason() {
    return reason;
  }
}
