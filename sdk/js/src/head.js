// Sections 4 and 7 of the profile: whose answer this is, and the key to its content.
import { attempt, check } from "./error.js";
import { decodeBase64, parseHead } from "./records.js";
import { hex, sm3, unhex } from "./sm.js";

/**
 * What a verifier trusts, and what it knows of the request.
 * @typedef {Pick<import("./api.js").Options, "appId" | "bankKeys" | "decryptionKey" | "requireEncryption">
 *   & {requestDigest: string, taskId?: string, resumeAfter?: number}} Expected
 */

/** @param {Buffer} record @param {Expected} expected */
export function readHead(record, expected) {
  const head = parseHead(record);
  check(head.app_id === expected.appId, "wrong_request", "the answer is for another app");
  check(head.request_digest === expected.requestDigest, "wrong_request", "the answer is to another request");
  return head;
}

/** Call this only once a seal covers the head. @param {import("./records.js").Head} head @param {Expected} expected */
export function contentKey({ encryption, response_id }, { decryptionKey }) {
  if (!encryption) return undefined;
  const own = [decryptionKey].flat().find((key) => key?.id === encryption.key_id);
  check(own, "decryption", `the answer is encrypted to the key ${encryption.key_id}, which is not a decryptionKey`);
  const key = attempt(() => own.decrypt(decodeBase64(encryption.wrapped_key)), "decryption", "the content key does not unwrap");
  check(hex(sm3("BANK-KEY-v1\n", unhex(response_id), key)) === encryption.key_commitment, "decryption", "the content key does not match its commitment");
  return key;
}
