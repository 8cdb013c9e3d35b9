// Server-sent events by the WHATWG rules, except that invalid UTF-8 is an error and a frame has a limit.
import { isUtf8 } from "node:buffer";

import { check } from "./error.js";

const [LF, CR, SPACE] = [0x0a, 0x0d, 0x20];
const BOM = Buffer.from("\ufeff");

/** @param {AsyncIterable<Uint8Array> | Iterable<Uint8Array>} chunks @param {number} limit */
export async function* readFrames(chunks, limit) {
  const [line, data] = [new Accumulator(limit), new Accumulator(limit)];
  let type = "";
  let atStart = true;
  let afterCR = false;
  for await (const chunk of chunks) {
    for (let start = 0, end; start < chunk.length; start = end + 1) {
      end = start;
      while (end < chunk.length && chunk[end] !== LF && chunk[end] !== CR) end++;
      const restOfCRLF = afterCR && chunk[start] === LF;
      afterCR = chunk[end] === CR;
      line.append(chunk.subarray(start, end));
      if (restOfCRLF || end === chunk.length) continue;

      let text = line.take();
      if (atStart && BOM.equals(text.subarray(0, BOM.length))) text = text.subarray(BOM.length);
      atStart = false;
      check(isUtf8(text), "malformed", "the stream is not valid UTF-8");
      const { field, value } = splitField(text);
      if (field === "event") type = value.toString();
      if (field === "data") data.append(value).append(Buffer.of(LF));
      if (text.length > 0) continue;
      if (data.length > 0) yield { type, data: Buffer.from(data.take().subarray(0, -1)) };
      type = "";
    }
  }
}

/** @param {Buffer} line */
function splitField(line) {
  const colon = line.includes(":") ? line.indexOf(":") : line.length;
  return { field: line.toString("latin1", 0, colon), value: line.subarray(colon + (line[colon + 1] === SPACE ? 2 : 1)) };
}

/** @param {import("./api.js").StreamEvent} event */
export function formatEvent({ event, id, data }) {
  return `${event ? `event: ${event}\n` : ""}${id ? `id: ${id}\n` : ""}data: ${data.replaceAll("\n", "\ndata: ")}\n\n`;
}

// One growing buffer, since a list of pieces would cost far more than the limit if they were tiny.
class Accumulator {
  #bytes = Buffer.alloc(0);
  #limit;
  length = 0;

  /** @param {number} limit */
  constructor(limit) {
    this.#limit = limit;
  }

  /** @param {Uint8Array} piece */
  append(piece) {
    const needed = this.length + piece.length;
    check(needed <= this.#limit, "too_large", "a frame or line is over the limit");
    if (needed > this.#bytes.length) this.#bytes = Buffer.concat([this.#bytes], Math.min(2 * needed, this.#limit));
    this.#bytes.set(piece, this.length);
    this.length = needed;
    return this;
  }

  /** Empties it. The bytes are valid until the next append. */
  take() {
    const bytes = this.#bytes.subarray(0, this.length);
    this.length = 0;
    return bytes;
  }
}
