import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.PrintStream;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse.BodyHandlers;
import java.nio.file.Path;
import java.security.InvalidKeyException;
import java.time.Duration;
import java.util.Arrays;
import qifeng.partner.Answer;
import qifeng.partner.AnswerException;
import qifeng.partner.Event;
import qifeng.partner.Partner;
import qifeng.partner.SignedRequest;
import qifeng.partner.Sm2PrivateKey;
import qifeng.partner.Sm2PublicKey;

/** Calls a gateway, prints the verified answer, and resumes an A2A task whose stream is cut. */
public final class Call {
  private static final PrintStream OUT = new PrintStream(System.out, true, UTF_8);
  // It follows no redirect, and asks a gateway without TLS for no upgrade to HTTP/2.
  private static final HttpClient HTTP =
      HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();

  private Call() {}

  /** Exits with 0 only after a verified success. */
  public static void main(String[] args) throws InterruptedException {
    if (args.length < 7) {
      System.err.println("usage: Call APP SIGN_KEY ENC_KEY BANK_KEY METHOD URL BODY [NAME VALUE]...");
      System.exit(2);
    }
    try {
      Partner partner = new Partner(args[0], Sm2PrivateKey.read(Path.of(args[1]), null))
          .decryptWith(Sm2PrivateKey.read(Path.of(args[2]), null))
          .trust(Sm2PublicKey.read(Path.of(args[3])));
      URI url = URI.create(args[5]);
      String[] headers = Arrays.copyOfRange(args, 7, args.length);
      print(partner, url, send(partner, args[4], url, args[6].getBytes(UTF_8), headers));
    } catch (IOException | InvalidKeyException | IllegalArgumentException e) {
      System.err.println(e);
      System.exit(1);
    }
  }

  private static Answer send(Partner partner, String method, URI url, byte[] body,
      String... headers) throws IOException, InterruptedException {
    SignedRequest signed = partner.sign(method, url, body, headers);
    var request = HttpRequest.newBuilder(url).timeout(Duration.ofMinutes(1))
        .method(method, BodyPublishers.ofByteArray(body));
    signed.headers().forEach(request::header);
    var response = HTTP.send(request.build(), BodyHandlers.ofInputStream());
    return signed.verify(response.statusCode(), response.headers().map(), response.body());
  }

  private static void print(Partner partner, URI url, Answer answer)
      throws IOException, InterruptedException {
    if (!answer.isStream()) {
      OUT.println(new String(answer.body(), UTF_8));
      if (answer.status() >= 300) {
        throw new IOException("the bank answered " + answer.status());
      }
      return;
    }
    String task = null;
    try (answer) {
      for (Event event = answer.next(); event != null; event = answer.next()) {
        task = event.taskId();
        OUT.println(event.data());
      }
    } catch (AnswerException e) {
      boolean cut = e.kind() == AnswerException.Kind.TRUNCATED || "unavailable".equals(e.reason());
      if (!cut || task == null) { // a failed check is never retried
        throw e;
      }
      // This tries once for each stream that made progress. A service would back off and repeat.
      System.err.println("resuming after " + answer.cursor());
      String route = url.toString().replaceFirst("/(message:stream|tasks/[^/]+:subscribe)$", "");
      URI subscribe = URI.create(route + "/tasks/" + task + ":subscribe");
      print(partner, subscribe, send(partner, "POST", subscribe, new byte[0],
          "A2A-Version", "1.0", "Last-Event-ID", answer.cursor()));
    }
  }
}
