package qifeng.partner;

import java.security.InvalidKeyException;
import java.util.Arrays;
import org.bouncycastle.asn1.ASN1ObjectIdentifier;
import org.bouncycastle.asn1.ASN1OctetString;
import org.bouncycastle.asn1.pkcs.EncryptedPrivateKeyInfo;
import org.bouncycastle.asn1.pkcs.EncryptionScheme;
import org.bouncycastle.asn1.pkcs.PBES2Parameters;
import org.bouncycastle.asn1.pkcs.PBKDF2Params;
import org.bouncycastle.asn1.pkcs.PKCSObjectIdentifiers;
import org.bouncycastle.asn1.pkcs.PrivateKeyInfo;
import org.bouncycastle.crypto.BlockCipher;
import org.bouncycastle.crypto.Digest;
import org.bouncycastle.crypto.InvalidCipherTextException;
import org.bouncycastle.crypto.PBEParametersGenerator;
import org.bouncycastle.crypto.digests.SHA1Digest;
import org.bouncycastle.crypto.digests.SHA256Digest;
import org.bouncycastle.crypto.digests.SHA512Digest;
import org.bouncycastle.crypto.digests.SM3Digest;
import org.bouncycastle.crypto.engines.AESLightEngine;
import org.bouncycastle.crypto.engines.SM4Engine;
import org.bouncycastle.crypto.generators.PKCS5S2ParametersGenerator;
import org.bouncycastle.crypto.modes.CBCBlockCipher;
import org.bouncycastle.crypto.paddings.PaddedBufferedBlockCipher;
import org.bouncycastle.crypto.params.ParametersWithIV;

/** Decrypts PKCS#8. BouncyCastle's own decryptor is in bcpkix, which would be a second JAR. */
final class Pbes2 {
  private static final int MAX_ITERATIONS = 10_000_000;

  private Pbes2() {}

  static PrivateKeyInfo decrypt(EncryptedPrivateKeyInfo info, char[] password)
      throws InvalidKeyException {
    if (password == null) {
      throw new InvalidKeyException("the key is encrypted, and no password was given");
    }
    require(info.getEncryptionAlgorithm().getAlgorithm(), PKCSObjectIdentifiers.id_PBES2);
    PBES2Parameters pbes2 =
        PBES2Parameters.getInstance(info.getEncryptionAlgorithm().getParameters());
    require(pbes2.getKeyDerivationFunc().getAlgorithm(), PKCSObjectIdentifiers.id_PBKDF2);
    PBKDF2Params pbkdf2 = PBKDF2Params.getInstance(pbes2.getKeyDerivationFunc().getParameters());
    int iterations = pbkdf2.getIterationCount().intValueExact();
    if (iterations > MAX_ITERATIONS) {
      throw new InvalidKeyException("the key asks for over " + MAX_ITERATIONS + " PBKDF2 rounds");
    }
    PBEParametersGenerator kdf = new PKCS5S2ParametersGenerator(prf(pbkdf2.getPrf().getAlgorithm()));
    kdf.init(PBEParametersGenerator.PKCS5PasswordToUTF8Bytes(password), pbkdf2.getSalt(), iterations);

    PaddedBufferedBlockCipher cipher = cipher(pbes2.getEncryptionScheme(), kdf);
    byte[] encrypted = info.getEncryptedData();
    byte[] plain = new byte[encrypted.length];
    try {
      int n = cipher.processBytes(encrypted, 0, encrypted.length, plain, 0);
      return PrivateKeyInfo.getInstance(Arrays.copyOf(plain, n + cipher.doFinal(plain, n)));
    } catch (InvalidCipherTextException | RuntimeException e) { // the padding can fit by chance
      throw new InvalidKeyException("wrong password");
    }
  }

  private static PaddedBufferedBlockCipher cipher(
      EncryptionScheme scheme, PBEParametersGenerator kdf) throws InvalidKeyException {
    switch (scheme.getAlgorithm().getId()) {
      case "2.16.840.1.101.3.4.1.2":
        return cbc(new AESLightEngine(), 128, scheme, kdf);
      case "2.16.840.1.101.3.4.1.22":
        return cbc(new AESLightEngine(), 192, scheme, kdf);
      case "2.16.840.1.101.3.4.1.42":
        return cbc(new AESLightEngine(), 256, scheme, kdf);
      case "1.2.156.10197.1.104.2":
        return cbc(new SM4Engine(), 128, scheme, kdf);
      default:
        throw unsupported(scheme.getAlgorithm());
    }
  }

  @SuppressWarnings("deprecation") // later BouncyCastles prefer newInstance, which 1.72 lacks
  private static PaddedBufferedBlockCipher cbc(
      BlockCipher engine, int keyBits, EncryptionScheme scheme, PBEParametersGenerator kdf) {
    byte[] iv = ASN1OctetString.getInstance(scheme.getParameters()).getOctets();
    PaddedBufferedBlockCipher cipher = new PaddedBufferedBlockCipher(new CBCBlockCipher(engine));
    cipher.init(false, new ParametersWithIV(kdf.generateDerivedParameters(keyBits), iv));
    return cipher;
  }

  private static Digest prf(ASN1ObjectIdentifier hmac) throws InvalidKeyException {
    switch (hmac.getId()) {
      case "1.2.840.113549.2.7":
        return new SHA1Digest();
      case "1.2.840.113549.2.9":
        return new SHA256Digest();
      case "1.2.840.113549.2.11":
        return new SHA512Digest();
      case "1.2.156.10197.1.401.2":
      case "1.2.156.10197.1.401.3.1":
        return new SM3Digest();
      default:
        throw unsupported(hmac);
    }
  }

  private static void require(ASN1ObjectIdentifier found, ASN1ObjectIdentifier wanted)
      throws InvalidKeyException {
    if (!found.equals(wanted)) {
      throw unsupported(found);
    }
  }

  private static InvalidKeyException unsupported(ASN1ObjectIdentifier oid) {
    return new InvalidKeyException("the key is encrypted with " + oid + ", and only PBKDF2 with "
        + "AES-CBC or SM4-CBC is read; convert it with openssl pkcs8 -topk8 -v2 aes-256-cbc");
  }
}
