// What A2A and MCP add: the task that a request names, and how a client must be told that its stream failed.
import { unescape } from "node:querystring";

import { BankError } from "./error.js";
import { formatEvent } from "./sse.js";

/** @typedef {AsyncIterable<import("./api.js").StreamEvent>} Events */
/** @typedef {{taskId?: string, resumeAfter?: number, restore: (events: Events) => AsyncGenerator<string>}} Protocol */

const MCP_ERROR = -31000; // outside the range that JSON-RPC and MCP reserve

/** @param {URL} url @param {Headers} headers @param {Buffer} body @returns {Protocol} */
export function protocolOf({ pathname: path, searchParams }, headers, body) {
  const subscribed = /\/tasks\/([^/]+):subscribe$/.exec(path);
  if (subscribed) {
    const cursor = headers.get("last-event-id");
    // No head matches the NaN of a malformed cursor.
    const resumeAfter = cursor ? Number(/^[0-9a-f]{16}-([1-9]\d*)$/.exec(cursor)?.[1]) : undefined;
    const inQuery = subscribed[1] === "-" && searchParams.get("id"); // an ID that no signed path can hold
    return { taskId: inQuery || unescape(subscribed[1]), resumeAfter, restore: restoreA2A };
  }
  if (path.endsWith("/message:stream")) return { taskId: parseJSON(body)?.message?.taskId || undefined, restore: restoreA2A };
  if (headers.has("mcp-method")) return { restore: (events) => restoreMCP(events, parseJSON(body)?.id) };
  return { restore: restorePlain };
}

/** A failure makes the body's reader throw. @param {Events} events */
async function* restorePlain(events) {
  for await (const event of events) yield formatEvent(event);
}

/**
 * A failure is an error event. Failing the body would drop events that wait in the SDK's pipes, and so put the cursor ahead.
 * @param {Events} events
 */
async function* restoreA2A(events) {
  try {
    yield* restorePlain(events);
  } catch (error) {
    if (!(error instanceof BankError)) throw error;
    const details = [{ "@type": "type.googleapis.com/google.rpc.ErrorInfo", reason: error.code.toUpperCase(), domain: "qifeng" }];
    yield formatEvent({ event: "error", data: JSON.stringify({ error: { code: 502, status: "UNAVAILABLE", message: error.message, details } }) });
  }
}

/**
 * A client takes the response as the end, so that waits for the verified ending. A failure takes its place,
 * since a client whose body fails only waits for its timeout.
 * @param {Events} events @param {unknown} id
 */
async function* restoreMCP(events, id) {
  let response = "";
  /** Some clients act only on events that state their type. @param {{event?: string, data: string}} event */
  const message = (event) => formatEvent({ ...event, event: event.event || "message" });
  try {
    for await (const event of events) {
      const said = parseJSON(event.data);
      if (said?.result === undefined && said?.error === undefined) yield message(event);
      else response = message(event);
    }
  } catch (error) {
    if (!(error instanceof BankError)) throw error;
    response = message({ data: JSON.stringify({ jsonrpc: "2.0", id, error: { code: MCP_ERROR, message: error.message, data: { code: error.code } } }) });
  }
  yield response;
}

/** The gateway refuses what is not JSON, with a better message than ours. @param {string | Buffer} text */
function parseJSON(text) {
  try {
    return JSON.parse(text.toString());
  } catch {
    return undefined;
  }
}
