package qifeng.partner;

import java.io.InputStream;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** The headers to send, and the means to verify the answer to them. */
public final class SignedRequest {
  private static final Pattern SUBSCRIBE =
      Pattern.compile("[^?]*/tasks/([^/?]+):subscribe(\\?.*)?");
  /** Names a task whose ID no signed path can hold. */
  private static final Pattern TASK_IN_QUERY = Pattern.compile("[^?]*/-:subscribe\\?(?:.*&)?id=([^&]+).*");
  private static final Pattern CURSOR = Pattern.compile("[0-9a-f]{16}-([1-9][0-9]{0,15})");

  private final Map<String, String> headers;
  private final byte[] base;
  private final Verifier verifier;

  SignedRequest(Partner partner, String target, Map<String, String> headers, byte[] base) {
    this.headers = Collections.unmodifiableMap(headers);
    this.base = base;
    verifier = new Verifier(partner, Sm.hash(base));
    Matcher subscribe = SUBSCRIBE.matcher(target);
    if (subscribe.matches()) {
      Matcher inQuery = TASK_IN_QUERY.matcher(target);
      verifier.taskId = unescape(inQuery.matches() ? inQuery.group(1).replace("+", "%20") : subscribe.group(1));
      Matcher cursor = CURSOR.matcher(headers.getOrDefault("last-event-id", ""));
      if (cursor.matches()) { // any other gets a sealed 400
        verifier.cursor = cursor.group();
        verifier.resumeAfter = Long.parseLong(cursor.group(1));
      }
    }
  }

  /** Returns every header to send, those given included, by lower-case name. */
  public Map<String, String> headers() {
    return headers;
  }

  /** Returns the text that was signed. It holds no token and no body, only their digests. */
  public String base() {
    return new String(base, StandardCharsets.US_ASCII);
  }

  /** Names the A2A task that the body continues. A subscription's is taken from its path. */
  public SignedRequest forTask(String taskId) {
    verifier.taskId = taskId;
    return this;
  }

  /**
   * Verifies a whole answer, or a stream as far as its first seal. The answer takes over the body,
   * which is closed on failure.
   *
   * @param body null if the HTTP client has none to give
   */
  public Answer verify(int status, Map<String, List<String>> headers, InputStream body)
      throws AnswerException {
    return verifier.verify(new Transport(status, headers, body));
  }

  private static String unescape(String segment) {
    return URI.create("/" + segment).getPath().substring(1);
  }
}
