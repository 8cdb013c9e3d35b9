package qifeng.partner;

import java.io.IOException;

/** Signs requests. Implement it for a key in an HSM; {@link Sm2PrivateKey} is one in memory. */
public interface Signer {
  /** Returns the key that the bank has registered for signing. */
  Sm2PublicKey publicKey();

  /**
   * Returns the SM2 signature of a message under the user ID 1234567812345678, as 64 bytes: r, then
   * s. For a device that takes a digest, use {@link Sm2PublicKey#digest}.
   */
  byte[] sign(byte[] message) throws IOException;
}
