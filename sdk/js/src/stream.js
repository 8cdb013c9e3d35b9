// Section 6 of the profile: a stream, verified as it arrives.
import { isUtf8 } from "node:buffer";

import { BankError, check } from "./error.js";
import { contentKey, readHead } from "./head.js";
import { decodeBase64, MAX_RECORD, parseMeta, parseSummary } from "./records.js";
import { verifySeal } from "./seal.js";
import { decryptGcm, hex, sm3 } from "./sm.js";
import { readFrames } from "./sse.js";

/** @import { Expected } from "./head.js" */
/** @import { Meta } from "./records.js" */
/** @typedef {import("./api.js").StreamEvent & {taskId?: string, withheld?: true}} Released */
/** @typedef {{type: string, data: Buffer}} Frame */

const MAX_PAYLOAD = 16 << 20;
const MAX_FRAME = 4 * Math.ceil(MAX_PAYLOAD / 3) + 2 * MAX_RECORD + 3; // base64, two records and their line feeds
const MAX_UNSEALED = { frames: 4096, bytes: 1 << 20 };
const UNSEALED = Buffer.from("{}");

/**
 * Waits until a seal covers the head. `events` ends without throwing only at a verified `complete`.
 * @param {AsyncIterable<Uint8Array> | Iterable<Uint8Array>} chunks @param {Expected} expected
 */
export async function verifyStream(chunks, expected) {
  const frames = readFrames(chunks, MAX_FRAME);
  async function nextFrame() {
    const { value } = await frames.next();
    check(value, "truncated", "the stream was cut before its end");
    return value;
  }
  const started = await nextFrame();
  const chain = new Chain(started, expected);
  while (!chain.sealed) chain.add(await nextFrame());

  async function* events() {
    yield* chain.released.splice(0);
    while (!chain.reason) {
      chain.add(await nextFrame());
      yield* chain.released.splice(0);
    }
    if (chain.reason !== "complete") throw new BankError(chain.reason, "the bank ended the stream early");
  }
  return { headers: chain.head.headers, events: events() };
}

// A Chain takes one stream's frames, and holds their events until a seal covers them.
class Chain {
  sealed = false;
  /** @type {Released[]} */
  released = [];
  /** @type {ReturnType<typeof parseSummary>["reason"] | undefined} */
  reason;

  #expected;
  #c0;
  #hash;
  #count = 0;
  #taskId;
  #taskSeq;
  /** @type {Uint8Array | undefined} */
  #key;
  /** @type {{meta: Meta, record: Buffer, payload: Buffer}[]} */
  #held = [];
  #unsealed = { frames: 0, bytes: 0 };

  /** @param {Frame} frame @param {Expected} expected */
  constructor({ type, data }, expected) {
    const { record, payload, seal } = splitFrame(data);
    check(type === "bank.stream-started" && !payload, "malformed", "the stream does not begin with a started frame of two lines");
    this.head = readHead(record, expected);
    check(this.head.status === 200, "malformed", "a stream's status must be 200");
    check(this.head.resume_after === expected.resumeAfter, "task_order", "the stream does not start where the request asked");
    this.#expected = expected;
    this.#taskId = expected.taskId;
    this.#taskSeq = expected.resumeAfter;
    this.#c0 = this.#hash = sm3("BANK-SSE-STARTED-v1\n", record);
    this.#endFrame(seal, data.length);
  }

  /** @param {Frame} frame */
  add({ type, data }) {
    const { record, payload, seal } = splitFrame(data);
    if (type === "bank.signed-event" && payload) {
      this.#hold(record, payload);
      this.#endFrame(seal, data.length);
      return;
    }
    check(type === "bank.stream-completed" && !payload, "malformed", "a frame has the wrong type or number of lines");
    const { event_count, final_chain_hash, reason } = parseSummary(record);
    check(event_count === this.#count && final_chain_hash === hex(this.#hash), "broken_chain", "the summary is of other events");
    this.#hash = sm3("BANK-SSE-COMPLETED-v1\n", this.#hash, record);
    this.#release(seal);
    this.reason = reason;
  }

  /** @param {Buffer} record @param {Buffer} lines */
  #hold(record, lines) {
    const meta = parseMeta(record);
    const encrypted = meta.payload_mode === "ciphertext";
    const payload = encrypted ? decodeBase64(lines.toString("latin1")) : lines;
    check(payload.length <= MAX_PAYLOAD, "too_large", "a payload is over 16 MiB");
    check(meta.stream_chunk_seq === ++this.#count, "broken_chain", "an event is missing, repeated or out of order");
    check(!meta.withheld || (!encrypted && payload.length === 0), "malformed", "a withheld event is not empty plaintext");
    this.#hash = sm3("BANK-SSE-EVENT-v1\n", this.#hash, sm3(payload), record);
    this.#held.push({ meta, record, payload });
  }

  /** @param {Buffer} seal @param {number} size */
  #endFrame(seal, size) {
    if (!seal.equals(UNSEALED)) return this.#release(seal);
    const within = ++this.#unsealed.frames <= MAX_UNSEALED.frames && (this.#unsealed.bytes += size) <= MAX_UNSEALED.bytes;
    check(within, "too_large", "too much has come without a seal");
  }

  /** What a seal covers is released whole or not at all. @param {Buffer} seal */
  #release(seal) {
    verifySeal(seal, this.#hash, this.#expected.bankKeys);
    this.#key ??= contentKey(this.head, this.#expected);
    this.released = this.#held.splice(0).map(({ meta, record, payload }) => {
      this.#followTask(meta);
      const { event, resync, withheld, task_id: taskId } = meta;
      const id = taskId ? `${meta.task_epoch}-${meta.task_event_seq}` : meta.id;
      return { data: this.#open(meta, record, payload), event, id, resync, taskId, withheld };
    });
    this.#unsealed = { frames: 0, bytes: 0 };
    this.sealed = true;
  }

  /** @param {Meta} meta */
  #followTask({ task_id, task_event_seq }) {
    if (!task_id) return;
    check(task_id === (this.#taskId ??= task_id), "task_order", "an event is of another task");
    check(this.#taskSeq === undefined || task_event_seq === this.#taskSeq + 1, "task_order", "the task's events have a gap or a repeat");
    this.#taskSeq = task_event_seq;
  }

  /** @param {Meta} meta @param {Buffer} record @param {Buffer} payload */
  #open(meta, record, payload) {
    if (meta.payload_mode === "plaintext") {
      check(!this.#expected.requireEncryption || meta.withheld, "plaintext", "an event is not encrypted");
      return payload.toString();
    }
    check(this.#key, "malformed", "there is ciphertext, but the head has no encryption");
    const text = decryptGcm(this.#key, meta.stream_chunk_seq, Buffer.concat([this.#c0, record]), payload);
    check(isUtf8(text) && !text.includes("\r"), "malformed", "a decrypted event is not UTF-8 without CR");
    return text.toString();
  }
}

/** @param {Buffer} data */
function splitFrame(data) {
  const [first, last] = [data.indexOf("\n"), data.lastIndexOf("\n")];
  check(first >= 0, "malformed", "a frame has only one line");
  return { record: data.subarray(0, first), payload: first < last ? data.subarray(first + 1, last) : undefined, seal: data.subarray(last + 1) };
}
