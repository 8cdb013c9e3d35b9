// Section 3 of the profile: a seal over one chain hash.
import { check } from "./error.js";
import { canonical, decodeBase64, parseSeal } from "./records.js";
import { hex, sm3 } from "./sm.js";

const [LEAF, NODE] = [Buffer.of(0), Buffer.of(1)];

/**
 * The key must be valid now, or for a stored seal, when it signed.
 * @param {Buffer} record @param {Buffer} chainHash @param {import("./api.js").Options["bankKeys"]} bankKeys
 */
export function verifySeal(record, chainHash, bankKeys, stored = false) {
  const { chain_hash, index, key_id, path, signature, signed_at, size } = parseSeal(record);
  check(chain_hash === hex(chainHash), "broken_chain", "the seal is over other content");
  const now = stored ? new Date(signed_at) : new Date();
  const trusted = bankKeys.find(({ key, notBefore = now, notAfter = now }) => key.id === key_id && notBefore <= now && now <= notAfter);
  check(trusted, "untrusted_key", `the sealing key ${key_id} is not among the bank's keys, or is not valid ${stored ? "at the seal's time" : "now"}`);
  const root = hex(rootOf(chainHash, index, size, decodeBase64(path)));
  const statement = Buffer.from(`BANK-SEAL-v1\n${canonical({ key_id, root, signed_at, size })}`);
  check(trusted.key.verify(statement, decodeBase64(signature)), "bad_seal", "the signature does not verify");
}

/** RFC 9162, section 2.1.3.2. @param {Buffer} chainHash @param {number} index @param {number} size @param {Buffer} path */
function rootOf(chainHash, index, size, path) {
  check(index < size, "bad_seal", "the index is outside the tree");
  let hash = sm3(LEAF, chainHash);
  let used = 0;
  for (let last = size - 1; last > 0; index >>= 1, last >>= 1) {
    if (index % 2 === 0 && index === last) continue; // no sibling at this level
    const sibling = path.subarray(used, (used += 32));
    hash = index % 2 === 0 ? sm3(NODE, hash, sibling) : sm3(NODE, sibling, hash);
  }
  check(used === path.length, "bad_seal", "the path is too long or too short");
  return hash;
}
