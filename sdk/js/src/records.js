// The profile's records: canonical JSON of a fixed shape.
import { attempt, check } from "./error.js";
import { APP_ID, HEADER_NAME, HOP_BY_HOP } from "./request.js";

export const MAX_RECORD = 2048;

/** @template T @typedef {(value: any) => value is T} Rule */
/** @template R @typedef {R extends Rule<infer T> ? T : never} Checked */

/** @param {RegExp} pattern @returns {Rule<string>} */
const text = (pattern) => /** @returns {value is string} */ (value) => typeof value === "string" && pattern.test(value);

/** @param {number} bytes */
const hexOf = (bytes) => text(new RegExp(`^[0-9a-f]{${2 * bytes}}$`));

/** @param {(bytes: Buffer) => boolean} fits @returns {Rule<string>} */
const base64 = (fits) => /** @returns {value is string} */ (value) => typeof value === "string" && fits(decodeBase64(value));

/** @param {number} least @returns {Rule<number>} */
const integer = (least, most = Number.MAX_SAFE_INTEGER) => /** @returns {value is number} */ (value) => Number.isInteger(value) && value >= least && value <= most;

/** @template const T @param {T[]} choices @returns {Rule<T>} */
const oneOf = (...choices) => /** @returns {value is T} */ (value) => choices.includes(value);

/** @template T @param {Rule<T>} rule @returns {Rule<T | undefined>} */
const optional = (rule) => /** @returns {value is T | undefined} */ (value) => value === undefined || rule(value);

/** @param {any} value */
const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/** @template {Record<string, Rule<unknown>>} S @param {S} shape @returns {Rule<{[K in keyof S]: Checked<S[K]>}>} */
const object = (shape) => /** @returns {value is any} */ (value) =>
  isObject(value) && Object.keys(value).every((name) => Object.hasOwn(shape, name)) && Object.entries(shape).every(([name, rule]) => rule(value[name]));

/** @param {string} name */
const mayBeSealed = (name) => HEADER_NAME.test(name) && !HOP_BY_HOP.test(name) && !/^(content-length|content-encoding|set-cookie)$/.test(name);

/** @param {any} value @returns {value is Record<string, string>} */
const headers = (value) => isObject(value) && Object.entries(value).every(([name, line]) => mayBeSealed(name) && text(/^[ -~]*$/)(line));

const name = text(/^[ -~]+$/);

const head = object({
  app_id: text(APP_ID),
  encryption: optional(object({ key_commitment: hexOf(32), key_id: hexOf(16), wrapped_key: base64((key) => key.length === 113 && key[0] === 4) })),
  headers,
  request_digest: hexOf(32),
  response_id: hexOf(16),
  resume_after: optional(integer(1)),
  status: integer(200, 599),
  suite: name,
  version: integer(0),
});

const seal = object({
  chain_hash: hexOf(32),
  index: integer(0),
  key_id: hexOf(16),
  path: base64((path) => path.length % 32 === 0),
  signature: base64((signature) => signature.length === 64),
  signed_at: integer(0),
  size: integer(1, 4096),
});

const meta = object({
  event: optional(text(/^(?!message$)[ -~]+$/)),
  id: optional(name),
  payload_mode: oneOf("plaintext", "ciphertext"),
  resync: optional(oneOf(true)),
  stream_chunk_seq: integer(0),
  task_epoch: optional(hexOf(8)),
  task_event_seq: optional(integer(1)),
  task_id: optional(name),
  withheld: optional(oneOf(true)),
});

const summary = object({
  event_count: integer(0),
  final_chain_hash: hexOf(32),
  reason: oneOf("complete", "upstream_error", "denied", "expired", "limit", "unavailable"),
});

const artifact = object({ artifact_id: name, content_digest: hexOf(32), task_id: name, version: integer(1) });

/** @typedef {Checked<typeof head>} Head */
/** @typedef {Checked<typeof meta>} Meta */

/** @param {Buffer} bytes */
export function parseHead(bytes) {
  const record = parse("head", head, bytes);
  check(record.suite === "SM2-SM3-SM4GCM" && record.version === 1, "unsupported", "the answer has another suite or version");
  return record;
}

/** @param {Buffer} bytes */
export function parseMeta(bytes) {
  const record = parse("meta", meta, bytes);
  const task = [record.task_id, record.task_epoch, record.task_event_seq];
  const consistent = task.some(Boolean) ? task.every(Boolean) && !record.id : !record.resync;
  check(consistent, "malformed", "a task event has all three task members and no id, and only a task event has resync");
  return record;
}

/** @param {Buffer} bytes */
export const parseSeal = (bytes) => parse("seal", seal, bytes);

/** @param {Buffer} bytes */
export const parseSummary = (bytes) => parse("summary", summary, bytes);

/** @param {Buffer} bytes */
export const parseArtifact = (bytes) => parse("artifact", artifact, bytes);

/** @template T @param {string} kind @param {Rule<T>} rule @param {Buffer} bytes */
function parse(kind, rule, bytes) {
  check(bytes.length <= MAX_RECORD, "malformed", `the ${kind} is over ${MAX_RECORD} bytes`);
  const source = bytes.toString("latin1");
  const value = attempt(() => JSON.parse(source), "malformed", `the ${kind} is not JSON`);
  check(rule(value), "malformed", `the ${kind} has a missing, unknown or invalid member`);
  check(canonical(value) === source, "malformed", `the ${kind} is not in canonical form`);
  return value;
}

/** RFC 8785, for what a record may hold. @param {any} value @returns {string} */
export function canonical(value) {
  if (!isObject(value)) return JSON.stringify(value);
  return `{${Object.keys(value).sort().map((key) => `${JSON.stringify(key)}:${canonical(value[key])}`)}}`;
}

/** Node's decoder skips what it does not know, so the text must re-encode to itself. @param {string} encoded */
export function decodeBase64(encoded) {
  const bytes = Buffer.from(encoded, "base64");
  check(bytes.toString("base64") === encoded, "malformed", "base64 is not in canonical form");
  return bytes;
}
