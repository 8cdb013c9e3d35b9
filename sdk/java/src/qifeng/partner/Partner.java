package qifeng.partner;

import static qifeng.partner.AnswerException.Kind.DECRYPTION;
import static qifeng.partner.AnswerException.Kind.UNTRUSTED_KEY;

import java.io.IOException;
import java.net.URI;
import java.time.Instant;
import java.util.Base64;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** One registered app and its keys. Threads may share it, and keys may be added at any time. */
public final class Partner {
  private final String appId;
  private final Signer signer;
  private final Map<String, BankKey> bankKeys = new ConcurrentHashMap<>();
  private final Map<String, Sm2PrivateKey> encryptionKeys = new ConcurrentHashMap<>();
  private final Set<String> alsoSigned = ConcurrentHashMap.newKeySet();
  private volatile boolean requiresEncryption;

  /** Makes a partner that trusts no bank key yet. */
  public Partner(String appId, Signer signer) {
    RequestBase.require(
        appId.matches("[-._0-9A-Za-z]{1,64}"), "an app ID is 1 to 64 of A-Z a-z 0-9 . _ -");
    this.appId = appId;
    this.signer = signer;
  }

  /** Trusts a signing key of the bank. */
  public Partner trust(Sm2PublicKey bankKey) {
    return trust(bankKey, Instant.MIN, Instant.MAX);
  }

  /** Trusts a signing key of the bank for a period, ends included, in place of any earlier one. */
  public Partner trust(Sm2PublicKey bankKey, Instant notBefore, Instant notAfter) {
    RequestBase.require(!isSigningKey(bankKey), "that is your own key; trust the bank's");
    bankKeys.put(bankKey.id(), new BankKey(bankKey, notBefore, notAfter));
    return this;
  }

  /** Adds an encryption key. During a rotation, add both. */
  public Partner decryptWith(Sm2PrivateKey key) {
    RequestBase.require(!isSigningKey(key.publicKey()), "the signing key cannot also decrypt");
    encryptionKeys.put(key.publicKey().id(), key);
    return this;
  }

  /** Refuses plaintext content in answers below status 400. */
  public Partner requireEncryption() {
    requiresEncryption = true;
    return this;
  }

  /** Signs this header too, when present. The gateway forwards none that is unsigned. */
  public Partner alsoSign(String header) {
    String name = header.toLowerCase(Locale.ROOT);
    RequestBase.requireListable(name);
    alsoSigned.add(name);
    return this;
  }

  /**
   * Signs a request, which may be sent once. For a retry, sign it again.
   *
   * @param body the bytes to be sent, or null
   * @param headers names and values, in turn
   * @throws IllegalArgumentException if the profile calls the request malformed
   * @throws IOException if the signer fails
   */
  public SignedRequest sign(String method, URI url, byte[] body, String... headers)
      throws IOException {
    RequestBase.require(
        url.getHost() != null && url.getRawUserInfo() == null && url.getRawFragment() == null,
        "the URL needs a host, and can have no user or fragment");
    String path = url.getRawPath().isEmpty() ? "/" : url.getRawPath();
    String target = url.getRawQuery() == null ? path : path + "?" + url.getRawQuery();
    return sign(method, url.getRawAuthority(), target, body, headers);
  }

  /** A Host header takes the place of the authority. */
  SignedRequest sign(String method, String authority, String target, byte[] body, String[] headers)
      throws IOException {
    RequestBase request = new RequestBase(headers, alsoSigned);
    Sm2PublicKey key = signer.publicKey();
    request.stamp(appId, key.id(), body == null ? new byte[0] : body);
    byte[] base = request.base(method, authority, target);
    byte[] signature = signer.sign(base.clone());
    if (signature.length != 64) {
      throw new IOException("the signer gave " + signature.length
          + " bytes; it must give r and s, each left-padded to 32 bytes, and not DER");
    }
    // The gateway gives no hints, so a device's mistakes are named here.
    if (!(signer instanceof Sm2PrivateKey) && !key.verifies(base, signature)) {
      throw new IOException("the signer's signature does not verify: check its key, that it uses "
          + "the user ID 1234567812345678, and that the message is hashed once, with Z");
    }
    request.headers.put("bank-signature", Base64.getEncoder().encodeToString(signature));
    return new SignedRequest(this, target, request.headers, base);
  }

  String appId() {
    return appId;
  }

  boolean requiresEncryption() {
    return requiresEncryption;
  }

  Sm2PublicKey bankKey(String id, Instant at) throws AnswerException {
    BankKey trusted = bankKeys.get(id);
    UNTRUSTED_KEY.unless(trusted != null, "the seal's key " + id + " is not a trusted one");
    UNTRUSTED_KEY.unless(!at.isBefore(trusted.notBefore) && !at.isAfter(trusted.notAfter),
        "the seal's key " + id + " is not valid at " + at);
    return trusted.key;
  }

  Sm2PrivateKey encryptionKey(String id) throws AnswerException {
    Sm2PrivateKey key = encryptionKeys.get(id);
    DECRYPTION.unless(key != null, "the answer is for the encryption key " + id + ", not given");
    return key;
  }

  private boolean isSigningKey(Sm2PublicKey key) {
    return key.id().equals(signer.publicKey().id());
  }

  private static final class BankKey {
    final Sm2PublicKey key;
    final Instant notBefore;
    final Instant notAfter;

    BankKey(Sm2PublicKey key, Instant notBefore, Instant notAfter) {
      this.key = key;
      this.notBefore = notBefore;
      this.notAfter = notAfter;
    }
  }
}
