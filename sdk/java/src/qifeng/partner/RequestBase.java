package qifeng.partner;

import static java.util.Locale.ROOT;
import static qifeng.partner.Sm.ascii;

import java.security.SecureRandom;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.regex.Pattern;
import org.bouncycastle.util.encoders.Hex;

/** A request's headers and their signature base, by the profile's section 2. */
final class RequestBase {
  private static final String MCP = "mcp-protocol-version|mcp-method|mcp-name";
  private static final String STAMPED = "app-id|key-id|timestamp|nonce|body-digest";
  private static final Pattern OURS = Pattern.compile(
      "bank-(" + STAMPED + "|signed-headers|signature)");
  private static final Pattern FIXED = Pattern.compile("host|authorization|" + MCP);
  private static final Pattern ALWAYS_LISTED = Pattern.compile("accept|a2a-extensions|a2a-version"
      + "|content-encoding|content-type|dpop|idempotency-key|last-event-id|origin|mcp-param-.*");
  private static final Pattern NEVER_LISTED = Pattern.compile(
      FIXED + "|content-length|bank-.*|" + Wire.HOP_BY_HOP);
  private static final Pattern BAD_PATH = Pattern.compile(
      "//|/\\.\\.?(/|$)|[\\\\;]|%(?!\\p{XDigit}{2})|%([01].|7f|2[35ef]|3[abf]|5c)",
      Pattern.CASE_INSENSITIVE);
  private static final SecureRandom RANDOM = new SecureRandom();

  /** By lower-case name. */
  final Map<String, String> headers = new TreeMap<>();
  private final List<String> listed = new ArrayList<>();

  RequestBase(String[] pairs, Set<String> alsoSigned) {
    require(pairs.length % 2 == 0, "headers are names and values, in turn");
    for (int i = 0; i < pairs.length; i += 2) {
      require(pairs[i].matches(Wire.TOKEN), "a header's name is not an HTTP token");
      String name = pairs[i].toLowerCase(ROOT);
      if (!OURS.matcher(name).matches()) {
        add(name, pairs[i + 1], alsoSigned.contains(name) || ALWAYS_LISTED.matcher(name).matches());
      }
    }
    listed.sort(null);
    for (String option : header("connection").toLowerCase(ROOT).split(",")) {
      String name = option.trim();
      require(!listed.contains(name) && !FIXED.matcher(name).matches()
          && !OURS.matcher(name).matches(), "Connection names a signed header");
    }
  }

  private void add(String name, String value, boolean list) {
    boolean signed = list || FIXED.matcher(name).matches();
    String trimmed = value.replaceAll("^[ \t]+|[ \t]+\\z", "");
    require(trimmed.matches(signed ? "[ -~]*" : "[^\r\n\0]*"), name + " is not printable ASCII");
    require(!signed || list || !trimmed.isEmpty(), name + " is empty");
    if (headers.containsKey(name)) {
      require(!signed || name.matches("accept|a2a-extensions"), name + " is repeated");
      trimmed = (headers.get(name) + ", " + trimmed).trim();
    } else if (list) {
      listed.add(name);
    }
    headers.put(name, trimmed);
  }

  void stamp(String appId, String keyId, byte[] body) {
    byte[] nonce = new byte[16];
    RANDOM.nextBytes(nonce);
    headers.put("bank-app-id", appId);
    headers.put("bank-key-id", keyId);
    headers.put("bank-timestamp", Long.toString(Instant.now().getEpochSecond()));
    headers.put("bank-nonce", Hex.toHexString(nonce));
    headers.put("bank-body-digest", Hex.toHexString(Sm.hash(body)));
    if (!listed.isEmpty()) {
      headers.put("bank-signed-headers", String.join(";", listed));
    }
  }

  byte[] base(String method, String authority, String target) {
    require(method.matches(Wire.TOKEN), "the method is not an HTTP token");
    require(target.matches("/[!-~&&[^#]]*"),
        "the target must start with /, and be ASCII without spaces or #; percent-encode it");
    String[] pathAndQuery = target.split("\\?", 2);
    require(!BAD_PATH.matcher(pathAndQuery[0]).find(),
        "the path has //, a dot segment, \\, ; or an escape that the profile refuses");
    String host = headers.getOrDefault("host", authority);
    require(!host.isEmpty(), "there is no host");
    String authorization = header("authorization");
    require(authorization.isEmpty() || authorization.matches(Wire.TOKEN + " [^ ]+"),
        "Authorization must be a scheme, one space and a token");
    int space = authorization.indexOf(' ');

    List<String> lines = new ArrayList<>();
    lines.add("BANK-REQUEST-v1");
    lines.add("@authority:" + host.toLowerCase(ROOT).replaceFirst(":(80|443)$", ""));
    lines.add("@method:" + method);
    lines.add("@path:" + pathAndQuery[0]);
    lines.add("@query:?" + (pathAndQuery.length > 1 ? pathAndQuery[1] : ""));
    for (String name : STAMPED.split("\\|")) {
      lines.add(name + ":" + header("bank-" + name));
    }
    lines.add("token-scheme:" + authorization.substring(0, Math.max(space, 0)).toLowerCase(ROOT));
    lines.add("token-digest:" + Hex.toHexString(Sm.hash(ascii(authorization.substring(space + 1)))));
    for (String name : MCP.split("\\|")) {
      lines.add(name + ":" + header(name));
    }
    lines.add("signed-headers:" + header("bank-signed-headers"));
    for (String name : listed) {
      lines.add(name + ":" + header(name));
    }
    return ascii(String.join("\n", lines) + "\n");
  }

  private String header(String name) {
    return headers.getOrDefault(name, "");
  }

  static void requireListable(String name) {
    require(name.matches(Wire.TOKEN), "a header's name is not an HTTP token");
    require(!NEVER_LISTED.matcher(name).matches(), name + " cannot be in Bank-Signed-Headers");
  }

  static void require(boolean holds, String message) {
    if (!holds) {
      throw new IllegalArgumentException(message);
    }
  }
}
