package qifeng.partner;

import static qifeng.partner.AnswerException.Kind.BAD_SEAL;
import static qifeng.partner.AnswerException.Kind.BROKEN_CHAIN;

import java.time.Instant;
import java.util.Arrays;
import org.bouncycastle.util.encoders.Hex;

/** The proof that the bank signed a chain hash (section 3). */
final class Seal {
  private static final byte[] LEAF = {0};
  private static final byte[] NODE = {1};

  private Seal() {}

  static void verify(byte[] record, byte[] chain, Partner partner) throws AnswerException {
    verify(record, chain, partner, false);
  }

  /** The key must be valid now, or for a stored seal, when it signed. */
  static void verify(byte[] record, byte[] chain, Partner partner, boolean stored)
      throws AnswerException {
    Members seal = RecordParser.parse("seal", record);
    byte[] sealed = seal.hash("chain_hash");
    long index = seal.number("index");
    String keyId = seal.hex("key_id", 16);
    byte[] path = seal.base64("path");
    byte[] signature = seal.base64("signature");
    long signedAt = seal.number("signed_at");
    long size = seal.number("size", 1, 4096);
    seal.check(path.length % 32 == 0, "path");
    seal.check(signature.length == 64, "signature");
    seal.end();

    BROKEN_CHAIN.unless(Arrays.equals(sealed, chain), "the seal is for other content");
    String statement = "BANK-SEAL-v1\n{\"key_id\":\"" + keyId
        + "\",\"root\":\"" + Hex.toHexString(root(chain, index, size, path))
        + "\",\"signed_at\":" + signedAt + ",\"size\":" + size + "}";
    Instant at = stored ? Instant.ofEpochMilli(signedAt) : Instant.now();
    BAD_SEAL.unless(partner.bankKey(keyId, at).verifies(Sm.ascii(statement), signature),
        "the seal's signature does not verify");
  }

  /** Climbs from the leaf. The last node of a level with no sibling moves up as it is. */
  private static byte[] root(byte[] chain, long index, long size, byte[] path)
      throws AnswerException {
    BAD_SEAL.unless(index < size, "the seal's index is outside its tree");
    byte[] hash = Sm.hash(LEAF, chain);
    int used = 0;
    for (long node = index, last = size - 1; last > 0; node /= 2, last /= 2) {
      boolean onRight = node % 2 == 1;
      if (onRight || node < last) {
        BAD_SEAL.unless(used < path.length, "the seal's path is too short");
        byte[] sibling = Arrays.copyOfRange(path, used, used + 32);
        used += 32;
        hash = onRight ? Sm.hash(NODE, sibling, hash) : Sm.hash(NODE, hash, sibling);
      }
    }
    BAD_SEAL.unless(used == path.length, "the seal's path is too long");
    return hash;
  }
}
