package qifeng.partner;

import static java.nio.charset.StandardCharsets.UTF_16;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.math.BigInteger;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.InvalidKeyException;
import java.util.ArrayList;
import java.util.Base64;
import java.util.Collections;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.bouncycastle.asn1.ASN1Encodable;
import org.bouncycastle.asn1.ASN1Integer;
import org.bouncycastle.asn1.ASN1ObjectIdentifier;
import org.bouncycastle.asn1.ASN1OctetString;
import org.bouncycastle.asn1.ASN1Sequence;
import org.bouncycastle.asn1.gm.GMObjectIdentifiers;
import org.bouncycastle.asn1.pkcs.EncryptedPrivateKeyInfo;
import org.bouncycastle.asn1.pkcs.PrivateKeyInfo;
import org.bouncycastle.asn1.sec.ECPrivateKey;
import org.bouncycastle.asn1.x509.AlgorithmIdentifier;
import org.bouncycastle.asn1.x509.Certificate;
import org.bouncycastle.asn1.x509.SubjectPublicKeyInfo;
import org.bouncycastle.asn1.x9.ECNamedCurveTable;
import org.bouncycastle.asn1.x9.X9ECParameters;
import org.bouncycastle.asn1.x9.X9ObjectIdentifiers;
import org.bouncycastle.util.encoders.Hex;

/** Reads keys as people save them. Its errors never quote the input. */
final class KeyReader {
  private static final int MAX_FILE = 64 << 10;
  private static final Pattern PEM = Pattern.compile("-----BEGIN([A-Z0-9]*)-----([^-]*)-----END");

  interface Parser<K> {
    K parse(byte[] saved) throws InvalidKeyException;
  }

  private KeyReader() {}

  static <K> K read(Path file, Parser<K> parser) throws IOException, InvalidKeyException {
    try {
      if (Files.size(file) > MAX_FILE) {
        throw new InvalidKeyException("over 64 KiB, which is too large for a key");
      }
      return parser.parse(Files.readAllBytes(file));
    } catch (InvalidKeyException e) {
      throw new InvalidKeyException(file + ": " + e.getMessage());
    }
  }

  static Sm2PublicKey publicKey(byte[] saved) throws InvalidKeyException {
    return parse(saved, false, KeyReader::decodePublic);
  }

  static Sm2PrivateKey privateKey(byte[] saved, char[] password) throws InvalidKeyException {
    return parse(saved, true, bytes -> decodePrivate(bytes, password));
  }

  private static <K> K parse(byte[] saved, boolean wantPrivate, Parser<K> decoder)
      throws InvalidKeyException {
    try {
      List<byte[]> wanted = new ArrayList<>();
      for (byte[] block : blocks(saved)) {
        if (isPrivate(block) == wantPrivate) {
          wanted.add(block);
        }
      }
      if (wanted.isEmpty()) {
        throw new InvalidKeyException(wantPrivate
            ? "this is a public key or a certificate, and a private key is needed"
            : "this is a private key, and a public key is needed");
      }
      if (wanted.size() > 1) {
        throw new InvalidKeyException("there are " + wanted.size() + " keys here; keep one");
      }
      return decoder.parse(wanted.get(0));
    } catch (RuntimeException e) { // BouncyCastle has many kinds for a structure that does not fit
      throw new InvalidKeyException("not a key, or a damaged one: expected a raw SM2 key, SEC1, "
          + "PKCS#8, SubjectPublicKeyInfo or a certificate, as PEM, DER, hex or base64");
    }
  }

  /** Undoes the text encoding, if there is one. */
  private static List<byte[]> blocks(byte[] saved) throws InvalidKeyException {
    if (saved.length > 1 && saved[0] == 0x30 && (saved[1] < 0 || saved[1] == saved.length - 2)
        && !new String(saved, UTF_8).matches("[ -~\\s]*")) {
      return Collections.singletonList(saved);
    }
    boolean utf16 = saved.length > 0 && (saved[0] & 0xfe) == 0xfe;
    String text = new String(saved, utf16 ? UTF_16 : UTF_8).replaceAll("[\\s\\p{Z}\\p{Cf}]", "");
    if (text.isEmpty()) {
      throw new InvalidKeyException("the key is empty");
    }
    if (text.contains("Proc-Type:4,ENCRYPTED")) {
      throw new InvalidKeyException("legacy PEM encryption; convert it with openssl pkcs8 -topk8");
    }
    List<byte[]> blocks = new ArrayList<>();
    for (Matcher pem = PEM.matcher(text); pem.find();) {
      if (!pem.group(1).endsWith("PARAMETERS")) {
        blocks.add(Base64.getDecoder().decode(pem.group(2)));
      }
    }
    return blocks.isEmpty() ? Collections.singletonList(bare(text)) : blocks;
  }

  private static byte[] bare(String text) throws InvalidKeyException {
    String hex = text.replaceFirst("^0[xX]", "").replace(":", "");
    if (!hex.matches("\\p{XDigit}+")) {
      return Base64.getDecoder().decode(text);
    }
    if (!hex.matches(".{64}|0[023].{64}|.{128}|04.{128}|30.{90,}")) {
      throw new InvalidKeyException(
          hex.length() + " hex digits; a private key has 64, and a public key 128 or 130");
    }
    return Hex.decode(hex);
  }

  /** BigInteger.toByteArray puts a zero before half of all scalars. */
  private static boolean isScalar(byte[] bytes) {
    return bytes.length == 32 || bytes.length == 33 && bytes[0] == 0;
  }

  private static boolean isPoint(byte[] bytes) {
    return bytes.length == 64 || bytes.length == 65 && bytes[0] == 4
        || bytes.length == 33 && (bytes[0] == 2 || bytes[0] == 3);
  }

  private static boolean isPrivate(byte[] bytes) {
    if (isScalar(bytes) || isPoint(bytes)) {
      return isScalar(bytes);
    }
    ASN1Sequence der = ASN1Sequence.getInstance(bytes);
    return der.getObjectAt(0) instanceof ASN1Integer
        || der.getObjectAt(1) instanceof ASN1OctetString;
  }

  private static Sm2PublicKey decodePublic(byte[] bytes) throws InvalidKeyException {
    if (isPoint(bytes)) {
      return point(bytes.length == 64 ? org.bouncycastle.util.Arrays.prepend(bytes, (byte) 4) : bytes);
    }
    ASN1Sequence der = ASN1Sequence.getInstance(bytes);
    SubjectPublicKeyInfo info = der.size() == 2
        ? SubjectPublicKeyInfo.getInstance(der)
        : Certificate.getInstance(der).getSubjectPublicKeyInfo();
    requireSm2(info.getAlgorithm());
    return point(info.getPublicKeyData().getOctets());
  }

  private static Sm2PrivateKey decodePrivate(byte[] bytes, char[] password)
      throws InvalidKeyException {
    if (isScalar(bytes)) {
      return scalar(new BigInteger(1, bytes));
    }
    ASN1Sequence der = ASN1Sequence.getInstance(bytes);
    ECPrivateKey sec1;
    if (der.getObjectAt(1) instanceof ASN1Integer) {
      throw new InvalidKeyException("this is an RSA or DSA key, not SM2");
    } else if (der.getObjectAt(0) instanceof ASN1Integer
        && der.getObjectAt(1) instanceof ASN1OctetString) {
      sec1 = ECPrivateKey.getInstance(der);
    } else {
      PrivateKeyInfo pkcs8 = der.getObjectAt(0) instanceof ASN1Integer
          ? PrivateKeyInfo.getInstance(der)
          : Pbes2.decrypt(EncryptedPrivateKeyInfo.getInstance(der), password);
      requireSm2(pkcs8.getPrivateKeyAlgorithm());
      sec1 = ECPrivateKey.getInstance(pkcs8.getPrivateKey().getOctets());
    }
    if (sec1.getParametersObject() != null) {
      requireSm2Curve(sec1.getParametersObject());
    }
    Sm2PrivateKey key = scalar(sec1.getKey());
    if (sec1.getPublicKey() != null
        && !point(sec1.getPublicKey().getOctets()).id().equals(key.publicKey().id())) {
      throw new InvalidKeyException("the key is damaged: its private and public halves differ");
    }
    return key;
  }

  private static Sm2PublicKey point(byte[] encoded) throws InvalidKeyException {
    try {
      return new Sm2PublicKey(Sm.CURVE.getCurve().decodePoint(encoded));
    } catch (IllegalArgumentException e) {
      throw new InvalidKeyException("the point is not on the SM2 curve");
    }
  }

  /** Signing divides by 1 + d, so n - 1 is no key. */
  private static Sm2PrivateKey scalar(BigInteger d) throws InvalidKeyException {
    if (d.signum() <= 0 || d.add(BigInteger.ONE).compareTo(Sm.CURVE.getN()) >= 0) {
      throw new InvalidKeyException("the private key is out of range for SM2");
    }
    return new Sm2PrivateKey(d);
  }

  private static void requireSm2(AlgorithmIdentifier algorithm) throws InvalidKeyException {
    ASN1ObjectIdentifier oid = algorithm.getAlgorithm();
    if (oid.equals(X9ObjectIdentifiers.id_ecPublicKey)) {
      requireSm2Curve(algorithm.getParameters());
    } else if (!oid.equals(GMObjectIdentifiers.sm2p256v1)) {
      boolean rsa = oid.getId().startsWith("1.2.840.113549.1.1.");
      throw new InvalidKeyException("the key's algorithm is " + (rsa ? "RSA" : oid) + ", not SM2");
    }
  }

  private static void requireSm2Curve(ASN1Encodable curve) throws InvalidKeyException {
    if (curve instanceof ASN1ObjectIdentifier) {
      if (!GMObjectIdentifiers.sm2p256v1.equals(curve)) {
        String name = ECNamedCurveTable.getName((ASN1ObjectIdentifier) curve);
        throw new InvalidKeyException(
            "the key's curve is " + (name == null ? curve : name) + ", not SM2");
      }
    } else if (!X9ECParameters.getInstance(curve).getG().equals(Sm.CURVE.getG())) {
      throw new InvalidKeyException("the key's curve is not SM2");
    }
  }
}
