// Section 5 of the profile: a whole response.
import { check } from "./error.js";
import { contentKey, readHead } from "./head.js";
import { decodeBase64 } from "./records.js";
import { verifySeal } from "./seal.js";
import { decryptGcm, sm3 } from "./sm.js";

const MAX_BODY = 64 << 20;
const REFUSALS = ["malformed_request", "wrong_authority", "unknown_key", "stale_timestamp", "bad_signature", "too_large", "body_mismatch", "unavailable", "replayed"];

/**
 * @param {{status: number, headers: Headers}} response @param {AsyncIterable<Uint8Array> | Uint8Array[]} chunks
 * @param {import("./head.js").Expected} expected
 */
export async function verifyResponse({ status, headers }, chunks, expected) {
  const [encodedHead, encodedSeal] = [headers.get("bank-head"), headers.get("bank-seal")];
  const claim = REFUSALS.find((code) => code === headers.get("bank-error"));
  check(encodedHead && encodedSeal, "unsealed", `an answer of status ${status} has no seal${claim ? `, and claims ${claim}` : ""}`);
  const record = decodeBase64(encodedHead);
  const head = readHead(record, expected);
  check(head.resume_after === undefined, "malformed", "only a stream has resume_after");
  check(head.status === status, "broken_chain", "the status is not the sealed one");

  const body = await collect(chunks);
  const c0 = sm3("BANK-RESPONSE-v1\n", record);
  verifySeal(decodeBase64(encodedSeal), sm3("BANK-BODY-v1\n", c0, sm3(body)), expected.bankKeys);
  const key = contentKey(head, expected);
  check(key || !expected.requireEncryption || status >= 400 || body.length === 0, "plaintext", "the answer is not encrypted");
  const content = key ? decryptGcm(key, 0, c0, body) : body;
  check(!key || content.length > 0, "malformed", "an empty body is encrypted");
  return { status, headers: head.headers, body: content };
}

/** @param {AsyncIterable<Uint8Array> | Uint8Array[]} chunks */
async function collect(chunks) {
  const parts = [];
  let size = 0;
  for await (const chunk of chunks) {
    check((size += chunk.length) <= MAX_BODY, "too_large", "the body is over 64 MiB");
    parts.push(chunk);
  }
  return Buffer.concat(parts);
}
