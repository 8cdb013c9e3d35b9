// Section 12 of the profile: a formal artifact's own seal.
import { createHash } from "node:crypto";

import { check } from "./error.js";
import { decodeBase64, parseArtifact } from "./records.js";
import { verifySeal } from "./seal.js";
import { sm3 } from "./sm.js";

/** @type {typeof import("./api.js").verifyArtifact} */
export async function verifyArtifact(seal, content, bankKeys) {
  const halves = seal.split(".").map(decodeBase64);
  check(halves.length === 2, "malformed", "an artifact's seal is two records in base64, with a dot between them");
  const { artifact_id, content_digest, task_id, version } = parseArtifact(halves[0]);
  verifySeal(halves[1], sm3("BANK-ARTIFACT-v1\n", halves[0]), bankKeys, true);
  const hash = createHash("sm3");
  for await (const piece of content instanceof Uint8Array ? [content] : content) hash.update(piece);
  check(hash.digest("hex") === content_digest, "broken_chain", "the content is not what the bank sealed");
  return { taskId: task_id, artifactId: artifact_id, version };
}
