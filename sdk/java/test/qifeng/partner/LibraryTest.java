package qifeng.partner;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Collections.singletonList;
import static java.util.Collections.singletonMap;
import static qifeng.partner.Sm.ascii;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.math.BigInteger;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.security.SecureRandom;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import java.util.concurrent.Callable;
import java.util.function.UnaryOperator;
import java.util.zip.GZIPOutputStream;
import org.bouncycastle.crypto.signers.PlainDSAEncoding;
import org.bouncycastle.util.BigIntegers;
import org.bouncycastle.util.encoders.Hex;

/** Checks what the vectors' interface cannot reach. It takes docs/profile-examples.json. */
public final class LibraryTest {
  private static final URI RATES = URI.create("https://api.bank.example/http/rates");
  private static final Map<String, List<String>> SSE =
      singletonMap("content-type", singletonList("text/event-stream; charset=utf-8"));

  private LibraryTest() {}

  /** Throws at the first failure. */
  public static void main(String[] args) throws IOException {
    String text = new String(Files.readAllBytes(Paths.get(args[0])), UTF_8);
    Json examples = Json.parse(text.replaceAll("\n *", "").replace("\": ", "\":"));
    Json plaintext = examples.get("streams").items().get(1);
    signersMistakesAreNamed();
    keysHaveOneUse();
    urlsAreSignedAsSent();
    refusalsGiveOnlyKnownCodes();
    subscriptionsNameTheirTaskAndCursor(examples);
    streamsAreReadNoFurtherThanNeeded(plaintext);
    gzipIsUndone(plaintext);
    System.out.println("passed");
  }

  private static void signersMistakesAreNamed() throws IOException {
    Sm2PublicKey key = key("partner-sign").publicKey();
    SignedRequest signed = device(message -> signDigest(key.digest(message))).sign("GET", RATES, null);
    byte[] signature = Wire.base64(ascii(signed.headers().get("bank-signature")), "it");
    equal(true, key.verifies(ascii(signed.base()), signature));
    fails("with Z", () -> device(message -> signDigest(Sm.hash(message))).sign("GET", RATES, null));
    fails("not DER", () -> device(message -> new byte[71]).sign("GET", RATES, null));
  }

  private static void keysHaveOneUse() {
    fails("your own key", () -> partner().trust(key("partner-sign").publicKey()));
    fails("cannot also decrypt", () -> partner().decryptWith(key("partner-sign")));
  }

  private static void urlsAreSignedAsSent() throws IOException {
    equal(true, sign("https://API.bank.example:443?a=%2F").base()
        .contains("@authority:api.bank.example\n@method:GET\n@path:/\n@query:?a=%2F\n"));
    equal(true, sign("http://[::1]:8443/a%20b").base()
        .contains("@authority:[::1]:8443\n@method:GET\n@path:/a%20b\n"));
    fails("needs a host", () -> sign("/http/rates"));
    fails("no user", () -> sign("https://me@api.bank.example/"));
    fails("percent-encode", () -> sign("https://api.bank.example/汇率"));
    fails("not printable", () -> sign(RATES.toString(), "X-Note", "a\r\nHost: b"));
  }

  private static void refusalsGiveOnlyKnownCodes() {
    for (String code : new String[] {"replayed", "call this number"}) {
      AnswerException refusal = (AnswerException) fails("UNSEALED", () -> sign(RATES.toString())
          .verify(401, singletonMap("bank-error", singletonList(code)), null));
      equal(code.equals("replayed") ? code : null, refusal.reason());
    }
  }

  private static void subscriptionsNameTheirTaskAndCursor(Json examples) throws IOException {
    String cursor = "00112233aabbccdd-6";
    Answer answer = resume(examples, "t%2D1", cursor);
    equal(cursor, answer.cursor());
    equal("t-1", answer.next().taskId());
    equal("00112233aabbccdd-7", answer.cursor());
    equal(true, answer.next().isResync());
    equal(null, answer.next());
    equal("ffeeddcc44556677-9", answer.cursor());
    fails("another task", () -> resume(examples, "t-2", cursor));
    fails("another task", () -> resume(examples, "-?id=t-2", cursor));
    resume(examples, "-?a=b&id=t%2D1", cursor);
    fails("does not resume", () -> resume(examples, "t-1", "00112233aabbccdd-5"));
  }

  /** The example answers one frozen base, so only the target and the cursor vary. */
  private static Answer resume(Json examples, String task, String cursor) throws AnswerException {
    byte[] base = ascii(examples.get("requests").items().get(1).get("base").text());
    byte[] text = examples.get("streams").items().get(2).get("text").text().getBytes(UTF_8);
    return new SignedRequest(partner(), "/a2a/tasks/" + task.replaceFirst("\\?|$", ":subscribe$0"),
        singletonMap("last-event-id", cursor), base).verify(200, SSE, new ByteArrayInputStream(text));
  }

  private static void streamsAreReadNoFurtherThanNeeded(Json stream) throws IOException {
    String text = stream.get("text").text().replace('\n', '\r');
    int secondSeal = text.indexOf("\r\r", text.indexOf("\"size\":7")) + 2;
    Connection connection = new Connection(text.substring(0, secondSeal));
    Answer answer = verifier(stream).verify(new Transport(200, SSE, connection));
    equal("message", answer.next().type());
    equal("two\n lines", answer.next().data());
    equal(0, connection.waits);
    Exception cut = fails("TRUNCATED", answer::next);
    equal("reset", cut.getCause().getMessage());
    equal(cut, fails("TRUNCATED", answer::next));
    equal(1, connection.waits);
    equal(true, connection.closed);
  }

  private static void gzipIsUndone(Json stream) throws IOException {
    ByteArrayOutputStream zipped = new ByteArrayOutputStream();
    try (OutputStream gzip = new GZIPOutputStream(zipped)) {
      gzip.write(stream.get("text").text().getBytes(UTF_8));
    }
    Map<String, List<String>> headers = new TreeMap<>(SSE);
    headers.put("Content-Encoding", singletonList("gzip"));
    InputStream body = new ByteArrayInputStream(zipped.toByteArray());
    equal(stream.get("payloads").items().get(0).text(),
        verifier(stream).verify(new Transport(200, headers, body)).next().data());
  }

  /** Gives its text, and fails where a real one would wait. */
  private static final class Connection extends InputStream {
    private final InputStream text;
    int waits;
    boolean closed;

    Connection(String text) {
      this.text = new ByteArrayInputStream(text.getBytes(UTF_8));
    }

    @Override
    public int read(byte[] buffer) throws IOException {
      return text.available() > 0 ? text.read(buffer) : read();
    }

    @Override
    public int read() throws IOException {
      waits++;
      throw new IOException("reset");
    }

    @Override
    public void close() {
      closed = true;
    }
  }

  /** A simulated HSM's operation: GB/T 32918.2 from the digest on. */
  private static byte[] signDigest(byte[] e) {
    BigInteger n = Sm.CURVE.getN();
    BigInteger d = scalar("partner-sign");
    BigInteger k = BigIntegers.createRandomInRange(
        BigInteger.ONE, n.subtract(BigInteger.ONE), new SecureRandom());
    BigInteger x = Sm.CURVE.getG().multiply(k).normalize().getXCoord().toBigInteger();
    BigInteger r = new BigInteger(1, e).add(x).mod(n);
    BigInteger s = d.add(BigInteger.ONE).modInverse(n).multiply(k.subtract(r.multiply(d))).mod(n);
    return PlainDSAEncoding.INSTANCE.encode(n, r, s);
  }

  private static Partner device(UnaryOperator<byte[]> operation) {
    return new Partner("demo-partner", new Signer() {
      @Override
      public Sm2PublicKey publicKey() {
        return key("partner-sign").publicKey();
      }

      @Override
      public byte[] sign(byte[] message) {
        return operation.apply(message);
      }
    });
  }

  private static SignedRequest sign(String url, String... headers) throws IOException {
    return partner().sign("GET", URI.create(url), null, headers);
  }

  private static Verifier verifier(Json stream) {
    return new Verifier(partner(), Hex.decode(stream.get("request_digest").text()));
  }

  private static Partner partner() {
    return new Partner("demo-partner", key("partner-sign"))
        .decryptWith(key("partner-enc")).trust(key("bank-sign").publicKey());
  }

  private static Sm2PrivateKey key(String name) {
    return new Sm2PrivateKey(scalar(name));
  }

  private static BigInteger scalar(String name) {
    return new BigInteger(1, Sm.hash(ascii(name)));
  }

  private static void equal(Object want, Object got) {
    if (!Objects.equals(want, got)) {
      throw new AssertionError("got " + got + ", want " + want);
    }
  }

  private static Exception fails(String says, Callable<?> call) {
    try {
      call.call();
    } catch (Exception e) {
      if (!String.valueOf(e.getMessage()).contains(says)) {
        throw new AssertionError("the error does not say: " + says, e);
      }
      return e;
    }
    throw new AssertionError("no error, want: " + says);
  }
}
