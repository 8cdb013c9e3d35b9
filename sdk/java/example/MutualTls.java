import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.InputStream;
import java.io.PrintStream;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse.BodyHandlers;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.Certificate;
import java.security.cert.CertificateFactory;
import java.time.Duration;
import javax.net.ssl.KeyManagerFactory;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManagerFactory;
import qifeng.partner.Answer;
import qifeng.partner.Partner;
import qifeng.partner.SignedRequest;
import qifeng.partner.Sm2PrivateKey;
import qifeng.partner.Sm2PublicKey;

/** Calls a gateway over mutual TLS, and prints the verified answer. */
public final class MutualTls {
  private MutualTls() {}

  /** Takes a folder of keys and a URL. TLS_PASSWORD opens the folder's partner/tls.p12. */
  public static void main(String[] args)
      throws IOException, GeneralSecurityException, InterruptedException {
    String password = System.getenv("TLS_PASSWORD");
    if (args.length != 2 || password == null) {
      System.err.println("usage: TLS_PASSWORD=... MutualTls DIR URL");
      System.exit(2);
    }
    Path dir = Path.of(args[0]);
    URI url = URI.create(args[1]);
    SSLContext tls =
        context(dir.resolve("partner/tls.p12"), password.toCharArray(), dir.resolve("bank/tls-ca.pem"));
    HttpClient http = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).sslContext(tls).build();

    Partner partner = new Partner("demo-partner", Sm2PrivateKey.read(dir.resolve("partner/sign.key.pem"), null))
        .decryptWith(Sm2PrivateKey.read(dir.resolve("partner/enc.key.pem"), null))
        .trust(Sm2PublicKey.read(dir.resolve("bank/sign.pub.pem")));
    SignedRequest signed = partner.sign("GET", url, null);
    var request = HttpRequest.newBuilder(url).timeout(Duration.ofMinutes(1));
    signed.headers().forEach(request::header);
    var response = http.send(request.build(), BodyHandlers.ofInputStream());
    try (Answer answer = signed.verify(response.statusCode(), response.headers().map(), response.body())) {
      new PrintStream(System.out, true, UTF_8).println(answer.status() + " " + new String(answer.body(), UTF_8));
    }
  }

  /** Presents the identity in a PKCS#12 file, and trusts only the CAs in a PEM file. */
  private static SSLContext context(Path identity, char[] password, Path authorities)
      throws IOException, GeneralSecurityException {
    var keys = KeyManagerFactory.getInstance(KeyManagerFactory.getDefaultAlgorithm());
    keys.init(KeyStore.getInstance(identity.toFile(), password), password);

    KeyStore trusted = KeyStore.getInstance("PKCS12");
    trusted.load(null, null);
    try (InputStream pem = Files.newInputStream(authorities)) {
      for (Certificate ca : CertificateFactory.getInstance("X.509").generateCertificates(pem)) {
        trusted.setCertificateEntry("ca-" + trusted.size(), ca);
      }
    }
    var trust = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
    trust.init(trusted);

    SSLContext context = SSLContext.getInstance("TLS");
    context.init(keys.getKeyManagers(), trust.getTrustManagers(), null);
    return context;
  }
}
