package qifeng.partner;

import static qifeng.partner.Sm.ascii;

import java.io.IOException;
import java.nio.file.Path;
import java.security.InvalidKeyException;
import java.util.Arrays;
import org.bouncycastle.crypto.params.ECPublicKeyParameters;
import org.bouncycastle.crypto.signers.SM2Signer;
import org.bouncycastle.math.ec.ECPoint;
import org.bouncycastle.util.encoders.Hex;

/** An SM2 public key. */
public final class Sm2PublicKey {
  private final ECPublicKeyParameters key;
  private final String id;

  Sm2PublicKey(ECPoint point) {
    key = new ECPublicKeyParameters(point, Sm.DOMAIN);
    id = Hex.toHexString(Sm.hash(point.getEncoded(false)), 0, 16);
  }

  /** Reads a point, a SubjectPublicKeyInfo or a certificate, as PEM, DER, hex or base64. */
  public static Sm2PublicKey parse(byte[] saved) throws InvalidKeyException {
    return KeyReader.publicKey(saved);
  }

  /** Parses a file. Errors name it. */
  public static Sm2PublicKey read(Path file) throws IOException, InvalidKeyException {
    return KeyReader.read(file, KeyReader::publicKey);
  }

  /** Returns the key ID, 32 hex digits. */
  public String id() {
    return id;
  }

  /** Returns e = SM3(Z || message), which is what most HSMs take to sign. */
  public byte[] digest(byte[] message) {
    byte[] z = Sm.hash(new byte[] {0, (byte) 128}, ascii("1234567812345678"),
        Sm.CURVE.getCurve().getA().getEncoded(), Sm.CURVE.getCurve().getB().getEncoded(),
        coordinates(Sm.CURVE.getG()), coordinates(key.getQ()));
    return Sm.hash(z, message);
  }

  boolean verifies(byte[] message, byte[] signature) {
    SM2Signer verifier = Sm.signer();
    verifier.init(false, key);
    verifier.update(message, 0, message.length);
    return verifier.verifySignature(signature);
  }

  private static byte[] coordinates(ECPoint point) {
    return Arrays.copyOfRange(point.getEncoded(false), 1, 65);
  }
}
