package qifeng.partner;

import static qifeng.partner.AnswerException.Kind.BROKEN_CHAIN;
import static qifeng.partner.AnswerException.Kind.MALFORMED;
import static qifeng.partner.Sm.ascii;

import java.io.IOException;
import java.io.InputStream;
import java.util.Arrays;
import org.bouncycastle.crypto.digests.SM3Digest;

/** A formal artifact of a completed task, as the bank has sealed it (section 12). */
public final class Artifact {
  private final String id;
  private final byte[] contentDigest;
  private final String taskId;
  private final long version;

  private Artifact(Members record) throws AnswerException {
    id = record.string("artifact_id", ".+");
    contentDigest = record.hash("content_digest");
    taskId = record.string("task_id", ".+");
    version = record.number("version", 1, Long.MAX_VALUE);
    record.end();
  }

  /**
   * Checks all of the content against its seal, by the bank keys that the partner trusts. Compare
   * the result with the task and the artifact that you expect.
   *
   * @throws AnswerException if a check fails
   * @throws IOException if the content cannot be read
   */
  public static Artifact verify(Partner partner, String seal, InputStream content)
      throws IOException {
    String[] halves = seal.split("[.]", -1);
    MALFORMED.unless(halves.length == 2, "an artifact's seal is two records with a dot between");
    byte[] record = Wire.base64(ascii(halves[0]), "the artifact");
    Artifact artifact = new Artifact(RecordParser.parse("artifact", record));
    byte[] hash = Sm.hash(ascii("BANK-ARTIFACT-v1\n"), record);
    Seal.verify(Wire.base64(ascii(halves[1]), "the seal"), hash, partner, true);
    BROKEN_CHAIN.unless(Arrays.equals(digest(content), artifact.contentDigest),
        "the content is not what the bank sealed");
    return artifact;
  }

  private static byte[] digest(InputStream content) throws IOException {
    SM3Digest digest = new SM3Digest();
    byte[] piece = new byte[65536];
    for (int length = content.read(piece); length >= 0; length = content.read(piece)) {
      digest.update(piece, 0, length);
    }
    byte[] sum = new byte[digest.getDigestSize()];
    digest.doFinal(sum, 0);
    return sum;
  }

  /** Returns the artifact's ID in its task. */
  public String id() {
    return id;
  }

  /** Returns the task's ID. */
  public String taskId() {
    return taskId;
  }

  /** Returns the version, which counts from 1. */
  public long version() {
    return version;
  }
}
