package qifeng.partner;

import java.util.Collections;
import java.util.Map;

/** An answer that the bank sealed: a whole body, or a stream. It is for one thread at a time. */
public final class Answer implements AutoCloseable {
  private final Head head;
  private final byte[] body;
  private final StreamVerifier stream;

  Answer(Head head, byte[] body, StreamVerifier stream) {
    this.head = head;
    this.body = body;
    this.stream = stream;
  }

  /** Returns the sealed status. Errors are sealed too, so check it. */
  public int status() {
    return head.status;
  }

  /** Returns the sealed headers, by name in any letter case. Believe no others. */
  public Map<String, String> headers() {
    return Collections.unmodifiableMap(head.headers);
  }

  /** Returns whether to read it with {@link #next}, and not {@link #body}. */
  public boolean isStream() {
    return stream != null;
  }

  /** Returns a whole answer's body, decrypted. */
  public byte[] body() {
    if (isStream()) {
      throw new IllegalStateException("the answer is a stream; read it with next()");
    }
    return body;
  }

  /**
   * Waits for a stream's next event. It returns null only after a sealed "complete"; any other
   * ending throws, and so does every later call.
   */
  public Event next() throws AnswerException {
    if (!isStream()) {
      throw new IllegalStateException("the answer is whole, with status " + status());
    }
    return stream.next();
  }

  /**
   * Returns the Last-Event-ID that resumes a task after what {@link #next} has given, also once it
   * has thrown. Before any task event, it is the request's cursor, or null.
   */
  public String cursor() {
    return isStream() ? stream.cursor() : null;
  }

  /** Leaves a stream early. One that has ended or failed is closed already. */
  @Override
  public void close() {
    if (isStream()) {
      stream.close();
    }
  }
}
