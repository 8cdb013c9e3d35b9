package qifeng.partner;

import java.io.IOException;
import java.math.BigInteger;
import java.nio.file.Path;
import java.security.InvalidKeyException;
import org.bouncycastle.crypto.CryptoException;
import org.bouncycastle.crypto.InvalidCipherTextException;
import org.bouncycastle.crypto.engines.SM2Engine;
import org.bouncycastle.crypto.params.ECPrivateKeyParameters;
import org.bouncycastle.crypto.signers.SM2Signer;
import org.bouncycastle.math.ec.FixedPointCombMultiplier;

/** An SM2 private key in memory. */
public final class Sm2PrivateKey implements Signer {
  private final ECPrivateKeyParameters key;
  private final Sm2PublicKey publicKey;

  Sm2PrivateKey(BigInteger scalar) {
    key = new ECPrivateKeyParameters(scalar, Sm.DOMAIN);
    publicKey = new Sm2PublicKey(new FixedPointCombMultiplier().multiply(Sm.CURVE.getG(), scalar));
  }

  /**
   * Reads a scalar, SEC1 or PKCS#8, as PEM, DER, hex or base64. The password is for encrypted
   * PKCS#8, and may be null.
   */
  public static Sm2PrivateKey parse(byte[] saved, char[] password) throws InvalidKeyException {
    return KeyReader.privateKey(saved, password);
  }

  /** Parses a file. Errors name it. */
  public static Sm2PrivateKey read(Path file, char[] password)
      throws IOException, InvalidKeyException {
    return KeyReader.read(file, saved -> parse(saved, password));
  }

  @Override
  public Sm2PublicKey publicKey() {
    return publicKey;
  }

  @Override
  public byte[] sign(byte[] message) throws IOException {
    SM2Signer signer = Sm.signer();
    signer.init(true, key);
    signer.update(message, 0, message.length);
    try {
      return signer.generateSignature();
    } catch (CryptoException e) {
      throw new IOException("SM2 signing failed", e);
    }
  }

  byte[] decrypt(byte[] ciphertext) throws InvalidCipherTextException {
    SM2Engine engine = new SM2Engine(SM2Engine.Mode.C1C3C2);
    engine.init(false, key);
    try {
      return engine.processBlock(ciphertext, 0, ciphertext.length);
    } catch (IllegalArgumentException e) {
      throw new InvalidCipherTextException("C1 is not on the curve", e);
    }
  }
}
