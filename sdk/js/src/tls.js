// Node's fetch cannot present a client certificate without a further package, so this sends through node:https.
import { Agent, request } from "node:https";
import { Readable } from "node:stream";

export const WITHOUT_BODY = [204, 205, 304];

/**
 * Returns as much of a fetch as the client needs. It follows no redirect, and retries nothing.
 * @param {import("node:tls").ConnectionOptions} tls
 */
export function fetchWith(tls) {
  const agent = new Agent({ ...tls, keepAlive: true });
  /** @type {(url: URL, init: {method: string, headers: Headers, body: Buffer | null, signal: AbortSignal}) => Promise<Response>} */
  return async (url, { method, headers, body, signal }) => {
    /** @type {import("node:http").IncomingMessage} */
    const answer = await new Promise((resolve, reject) => {
      request(url, { agent, method, signal, headers: Object.fromEntries(headers) }, resolve).on("error", reject).end(body ?? undefined);
    });
    const status = answer.statusCode ?? 0;
    const received = Object.entries(answer.headersDistinct).map(([name, values = []]) => [name, values.join(", ")]);
    if (WITHOUT_BODY.includes(status)) answer.resume();
    return new Response(WITHOUT_BODY.includes(status) ? null : Readable.toWeb(answer), { status, headers: Object.fromEntries(received) });
  };
}
