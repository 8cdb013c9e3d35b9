// Answers `qifeng vectors check --exec`, over the interface in docs/reviewers/vectors.md.
import { createInterface } from "node:readline";

import { BankError, readPrivateKey, readPublicKey, verifyArtifact } from "../src/index.js";
import { signRequest } from "../src/request.js";
import { verifyResponse } from "../src/response.js";
import { verifyStream } from "../src/stream.js";

const EARLY_ENDS = ["upstream_error", "denied", "expired", "limit", "unavailable"];

const bytes = (base64 = "") => Buffer.from(base64, "base64");

/** @param {number} [milliseconds] */
const time = (milliseconds) => (milliseconds ? new Date(milliseconds) : undefined);

/** Reading a key costs more than most vectors do. @template T @param {(hex: string) => T} read */
function once(read) {
  const keys = new Map();
  return /** @returns {T} */ (/** @type {string} */ hex) => keys.get(hex) ?? keys.set(hex, read(hex)).get(hex);
}
const [publicKey, privateKey] = [once(readPublicKey), once(readPrivateKey)];

/** @param {any} input @returns {import("../src/head.js").Expected} */
const expected = (input) => ({
  appId: input.app_id,
  requestDigest: input.request_digest,
  bankKeys: (input.bank_keys ?? []).map((/** @type {any} */ entry) => ({ key: publicKey(entry.public_key), notBefore: time(entry.not_before), notAfter: time(entry.not_after) })),
  decryptionKey: input.private_key && privateKey(input.private_key),
  requireEncryption: input.require_encryption,
  taskId: input.task_id,
  resumeAfter: input.resume_after,
});

/** @param {Buffer} body */
function* pieces(body, size = body.length) {
  for (let start = 0; start < body.length; start += size) yield body.subarray(start, start + size);
}

/** Each fills in its answer, so that what a stream released outlives an error. @type {Record<string, (input: any, answer: any) => Promise<void>>} */
const kinds = {
  async key_id(input, answer) {
    answer.key_id = readPublicKey(input.public_key).id;
  },

  async sign({ method, target = "", headers = [], body, app_id = "", private_key, also_sign }, answer) {
    const signed = await signRequest({ method, target, headers, body: bytes(body) }, { appId: app_id, signingKey: privateKey(private_key), signHeaders: also_sign });
    Object.assign(answer, { headers: signed.headers, request_digest: signed.digest });
  },

  async response(input, answer) {
    const { status, headers, body } = await verifyResponse({ status: input.status, headers: new Headers(input.headers) }, [bytes(input.body)], expected(input));
    Object.assign(answer, { status, headers, body: body.toString("base64") });
  },

  async artifact(input, answer) {
    const { taskId, artifactId, version } = await verifyArtifact(input.seal ?? "", bytes(input.body), expected(input).bankKeys);
    Object.assign(answer, { task_id: taskId, artifact_id: artifactId, version });
  },

  async stream(input, answer) {
    const { headers, events } = await verifyStream(pieces(bytes(input.body), input.chunk), expected(input));
    answer.events = [];
    try {
      for await (const { event, id, data, taskId, withheld } of events) {
        if (taskId) answer.cursor = id;
        if (!withheld) answer.events.push({ event, id, data: Buffer.from(data).toString("base64") });
      }
      Object.assign(answer, { headers, end: "complete" });
    } catch (error) {
      if (!(error instanceof BankError && EARLY_ENDS.includes(error.code))) throw error;
      Object.assign(answer, { headers, end: error.code });
    }
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { kind, input } = JSON.parse(line);
  const answer = {};
  await kinds[kind](input, answer).catch((error) => {
    if (!(error instanceof BankError)) throw error;
    Object.assign(answer, { error: error.code, detail: error.message });
  });
  console.log(JSON.stringify(answer));
}
