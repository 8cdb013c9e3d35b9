package qifeng.partner;

import static qifeng.partner.AnswerException.Kind.DECRYPTION;

import java.nio.ByteBuffer;
import java.security.MessageDigest;
import org.bouncycastle.crypto.InvalidCipherTextException;
import org.bouncycastle.crypto.engines.SM4Engine;
import org.bouncycastle.crypto.modes.GCMBlockCipher;
import org.bouncycastle.crypto.params.AEADParameters;
import org.bouncycastle.crypto.params.KeyParameter;

/** One answer's SM4 key (section 7). */
final class ContentKey {
  private final byte[] responseId;
  private final byte[] commitment;
  private final String keyId;
  private final byte[] wrapped;
  private KeyParameter key;

  ContentKey(Members encryption, byte[] responseId) throws AnswerException {
    this.responseId = responseId;
    commitment = encryption.hash("key_commitment");
    keyId = encryption.hex("key_id", 16);
    wrapped = encryption.base64("wrapped_key");
    encryption.check(wrapped.length == 113 && wrapped[0] == 4, "wrapped_key");
    encryption.end();
  }

  /** Only for a sealed head: the private key must not work on a stranger's input. */
  void unwrap(Partner partner) throws AnswerException {
    byte[] unwrapped;
    try {
      unwrapped = partner.encryptionKey(keyId).decrypt(wrapped);
    } catch (InvalidCipherTextException e) {
      throw DECRYPTION.because("the content key does not unwrap");
    }
    byte[] computed = Sm.hash(Sm.ascii("BANK-KEY-v1\n"), responseId, unwrapped);
    DECRYPTION.unless(
        MessageDigest.isEqual(computed, commitment), "the content key is not the committed one");
    key = new KeyParameter(unwrapped);
  }

  /** The position is an event's number, or 0 for a whole body. */
  @SuppressWarnings("deprecation") // later BouncyCastles prefer newInstance, which 1.72 lacks
  byte[] decrypt(long position, byte[] associated, byte[] ciphertext) throws AnswerException {
    byte[] nonce = ByteBuffer.allocate(12).putLong(4, position).array();
    GCMBlockCipher gcm = new GCMBlockCipher(new SM4Engine());
    gcm.init(false, new AEADParameters(key, 128, nonce, associated));
    byte[] plain = new byte[gcm.getOutputSize(ciphertext.length)];
    try {
      gcm.doFinal(plain, gcm.processBytes(ciphertext, 0, ciphertext.length, plain, 0));
    } catch (InvalidCipherTextException e) {
      throw DECRYPTION.because("the content does not decrypt");
    }
    return plain;
  }
}
