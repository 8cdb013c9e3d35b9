package qifeng.partner;

import static java.nio.charset.StandardCharsets.UTF_8;
import static qifeng.partner.Sm.ascii;

import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.math.BigInteger;
import java.security.InvalidKeyException;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import org.bouncycastle.util.encoders.Hex;

/** Puts the library behind the interface of "qifeng vectors check --exec". */
public final class Vectors {
  /** For partners that only verify. */
  private static final Signer UNUSED = new Sm2PrivateKey(new BigInteger(1, Sm.hash(ascii("idle"))));

  private final Json input;
  private final Map<String, Object> output = new TreeMap<>();

  private Vectors(Json input) {
    this.input = input;
  }

  /** Answers each line of standard input. */
  public static void main(String[] args) throws IOException {
    BufferedReader lines = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    for (String line = lines.readLine(); line != null; line = lines.readLine()) {
      Json vector = Json.parse(line);
      System.out.println(Json.write(new Vectors(vector.get("input")).run(vector.get("kind").text())));
    }
  }

  private Map<String, Object> run(String kind) throws IOException {
    try {
      switch (kind) {
        case "key_id":
          output.put("key_id", Sm2PublicKey.parse(ascii(text("public_key"))).id());
          break;
        case "sign":
          sign();
          break;
        case "response":
          response();
          break;
        case "stream":
          stream();
          break;
        case "artifact":
          Artifact artifact = Artifact.verify(trusting("any"), text("seal"), body());
          output.put("task_id", artifact.taskId());
          output.put("artifact_id", artifact.id());
          output.put("version", artifact.version());
          break;
        default:
          output.put("error", "no such kind");
      }
    } catch (AnswerException e) {
      refuse(e.kind().name().toLowerCase(Locale.ROOT), e);
    } catch (InvalidKeyException e) {
      refuse("bad_key", e);
    }
    return output;
  }

  private void sign() throws IOException, InvalidKeyException {
    String[] headers = input.get("headers").items().stream()
        .flatMap(pair -> pair.items().stream()).map(Json::text).toArray(String[]::new);
    try {
      Partner partner = new Partner(text("app_id"), privateKey());
      input.get("also_sign").items().forEach(name -> partner.alsoSign(name.text()));
      SignedRequest signed =
          partner.sign(text("method"), "", text("target"), input.get("body").bytes(), headers);
      output.put("headers", signed.headers());
      output.put("request_digest", Hex.toHexString(Sm.hash(ascii(signed.base()))));
    } catch (IllegalArgumentException e) {
      refuse("malformed_request", e);
    }
  }

  private void response() throws AnswerException, InvalidKeyException {
    Map<String, List<String>> headers = new TreeMap<>();
    for (Json pair : input.get("headers").items()) {
      headers.computeIfAbsent(pair.items().get(0).text(), name -> new ArrayList<>())
          .add(pair.items().get(1).text());
    }
    Answer answer = verify((int) input.get("status").number(), headers);
    output.put("status", answer.status());
    output.put("headers", answer.headers());
    output.put("body", answer.body());
  }

  private void stream() throws AnswerException, InvalidKeyException {
    Answer answer = verify(200,
        Collections.singletonMap("Content-Type", Collections.singletonList("text/event-stream")));
    List<Object> events = new ArrayList<>();
    output.put("events", events);
    try {
      for (Event event = answer.next(); event != null; event = answer.next()) {
        Map<String, Object> members = new TreeMap<>();
        members.put("event", event.type().equals("message") ? "" : event.type());
        members.put("id", event.id());
        members.put("data", event.data().getBytes(UTF_8));
        events.add(members);
      }
      output.put("end", "complete");
    } catch (AnswerException e) {
      if (e.kind() != AnswerException.Kind.ENDED) {
        throw e;
      }
      output.put("end", e.reason());
    } finally {
      output.put("cursor", answer.cursor());
    }
    output.put("headers", answer.headers());
  }

  private Partner trusting(String appId) throws InvalidKeyException {
    Partner partner = new Partner(appId, UNUSED);
    for (Json key : input.get("bank_keys").items()) {
      long notAfter = key.get("not_after").number();
      partner.trust(Sm2PublicKey.parse(ascii(key.get("public_key").text())),
          Instant.ofEpochMilli(key.get("not_before").number()),
          notAfter == 0 ? Instant.MAX : Instant.ofEpochMilli(notAfter));
    }
    return partner;
  }

  private Answer verify(int status, Map<String, List<String>> headers)
      throws AnswerException, InvalidKeyException {
    Partner partner = trusting(text("app_id"));
    if (!text("private_key").isEmpty()) {
      partner.decryptWith(privateKey());
    }
    if (text("require_encryption").equals("true")) {
      partner.requireEncryption();
    }
    Verifier verifier = new Verifier(partner, Hex.decode(text("request_digest")));
    verifier.taskId = text("task_id").isEmpty() ? null : text("task_id");
    verifier.resumeAfter = input.get("resume_after").number();
    return verifier.verify(new Transport(status, headers, body()));
  }

  private InputStream body() {
    int chunk = (int) input.get("chunk").number();
    return new ByteArrayInputStream(input.get("body").bytes()) {
      @Override
      public synchronized int read(byte[] buffer, int offset, int length) {
        return super.read(buffer, offset, chunk == 0 ? length : Math.min(chunk, length));
      }
    };
  }

  private Sm2PrivateKey privateKey() throws InvalidKeyException {
    return Sm2PrivateKey.parse(ascii(text("private_key")), null);
  }

  private String text(String name) {
    return input.get(name).text();
  }

  private void refuse(String error, Exception e) {
    output.put("error", error);
    output.put("detail", e.getMessage());
  }
}
