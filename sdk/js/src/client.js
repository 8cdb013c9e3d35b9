// Joins signing and verifying around fetch.
import { BankError, check } from "./error.js";
import { olderClients } from "./older.js";
import { protocolOf } from "./protocols.js";
import { signRequest } from "./request.js";
import { verifyResponse } from "./response.js";
import { verifyStream } from "./stream.js";
import { fetchWith, WITHOUT_BODY } from "./tls.js";

/** @import { Options, StreamEvent } from "./api.js" */

const LOOPBACK = /^(localhost|127\.\d+\.\d+\.\d+|\[::1\])$/;

/** @type {typeof import("./api.js").createClient} */
export function createClient(options) {
  const gateway = checkOptions(options);
  const carrier = options.tls && fetchWith(options.tls);
  /** @param {string | URL | Request} input @param {RequestInit} [init] */
  const toRequest = (input, init) => new Request(input instanceof Request ? input : new URL(input, gateway), init);

  /** @param {Request} request @param {(event: StreamEvent) => StreamEvent} [change] */
  async function native(request, change) {
    const answer = await exchange(request, gateway, options, carrier);
    if (!("events" in answer)) return toResponse(answer);
    const texts = answer.protocol.restore(change ? changed(answer.events, change) : answer.events);
    /** @type {import("node:stream/web").UnderlyingSource<Uint8Array>} */
    const source = {
      async pull(controller) {
        const { done, value } = await texts.next();
        if (done) controller.close();
        else controller.enqueue(Buffer.from(value));
      },
      cancel: answer.close,
    };
    // With no queue, a failure drops no event that was passed on.
    return new Response(new ReadableStream(source, { highWaterMark: 0 }), { headers: { "content-type": "text/event-stream", ...answer.headers } });
  }

  const translated = olderClients(native);
  return {
    async fetch(input, init) {
      const request = toRequest(input, init);
      return (await translated(request)) ?? native(request);
    },

    async *events(input, init) {
      const answer = await exchange(toRequest(input, init), gateway, options, carrier);
      if (!("events" in answer)) throw new BankError("not_a_stream", `the bank sealed an answer of status ${answer.status}`, { cause: toResponse(answer) });
      yield* answer.events;
    },
  };
}

/** @param {AsyncIterable<StreamEvent>} events @param {(event: StreamEvent) => StreamEvent} change */
async function* changed(events, change) {
  for await (const event of events) yield change(event);
}

/** @param {Options} options */
function checkOptions({ gateway, appId, signingKey, decryptionKey, bankKeys, requireEncryption, tls, fetch }) {
  /** @param {unknown} condition @param {string} otherwise */
  const need = (condition, otherwise) => {
    if (!condition) throw new TypeError(otherwise);
  };
  need(URL.canParse(String(gateway)), "gateway must be a URL");
  const url = new URL(gateway);
  need(url.protocol === "https:" || (url.protocol === "http:" && LOOPBACK.test(url.hostname)), "gateway must be https, unless it is on loopback");
  need(url.href === `${url.origin}/`, "gateway must have no user, path or query");
  need(!tls || (url.protocol === "https:" && !fetch), "tls needs an https gateway, and no fetch of your own");
  need(typeof appId === "string", "appId is required");
  need(signingKey?.sign, "signingKey must be a key, as from readPrivateKey");
  const decrypting = decryptionKey ? [decryptionKey].flat() : [];
  need(decrypting.length > 0 ? decrypting.every((key) => key?.decrypt) : !requireEncryption, "decryptionKey must be a key, as from readPrivateKey, or a list of them");
  need(decrypting.every(({ id }) => id !== signingKey.id), "signingKey and decryptionKey must differ: a key has one use");
  need(Array.isArray(bankKeys) && bankKeys.length > 0, "bankKeys must list at least one key");
  for (const { key, notBefore, notAfter } of bankKeys) {
    need(key?.verify, "each of bankKeys must be {key}, with a key from readPublicKey");
    need([signingKey, ...decrypting].every(({ id }) => id !== key.id), "bankKeys holds a key of your own, in place of the bank's");
    need([notBefore, notAfter].every((time) => time === undefined || (time instanceof Date && !isNaN(+time))), "notBefore and notAfter must be valid Dates");
  }
  return url;
}

/** @param {Request} request @param {URL} gateway @param {Options} options @param {ReturnType<typeof fetchWith>} [carrier] */
async function exchange(request, gateway, options, carrier) {
  const url = new URL(request.url);
  check(url.origin === gateway.origin, "malformed_request", `${url.origin} is not the gateway, ${gateway.origin}`);
  const { method } = request;
  const body = Buffer.from(await request.arrayBuffer());
  const headers = new Headers(request.headers);
  if (!headers.has("accept")) headers.set("accept", "*/*"); // or fetch would add it unsigned
  for (const name of [...headers.keys()]) if (/^(host$|bank-)/.test(name)) headers.delete(name);
  const signed = await signRequest({ method, target: url.pathname + url.search, headers: [["host", url.host], ...headers], body }, options);
  for (const [name, value] of Object.entries(signed.headers)) headers.set(name, value);
  const protocol = protocolOf(url, headers, body);
  const expected = { ...options, requestDigest: signed.digest, taskId: protocol.taskId, resumeAfter: protocol.resumeAfter };

  const connection = new AbortController();
  const close = () => connection.abort();
  request.signal.throwIfAborted();
  request.signal.addEventListener("abort", close);
  /** @param {import("./api.js").ErrorCode} code @param {string} message @param {unknown} cause */
  const broken = (code, message, cause) => (request.signal.aborted ? request.signal.reason : new BankError(code, message, { cause }));
  const init = { method, headers, body: request.body && body, signal: connection.signal };
  const response = await (carrier?.(url, init) ?? (options.fetch ?? fetch)(url, { ...init, redirect: "manual" })).catch((cause) => {
    throw broken("gateway_unreachable", "no answer came, so the outcome is unknown", cause);
  });

  async function* chunks() {
    try {
      yield* response.body ?? [];
    } catch (cause) {
      throw broken("truncated", "the connection broke", cause);
    }
  }
  try {
    if (!isStream(response)) return await verifyResponse(response, chunks(), expected);
    const stream = await verifyStream(chunks(), expected);
    return { headers: stream.headers, events: deliver(stream.events, options, close), protocol, close };
  } catch (error) {
    close();
    throw error;
  }
}

/** @param {Response} response */
const isStream = ({ status, headers }) => status === 200 && !headers.has("bank-head") && /^text\/event-stream\s*(;|$)/i.test(headers.get("content-type") ?? "");

/** @param {AsyncIterable<import("./stream.js").Released>} events @param {Options} options @param {() => void} close */
async function* deliver(events, { onCursor }, close) {
  try {
    for await (const { taskId, withheld, ...event } of events) {
      if (taskId && event.id) onCursor?.(taskId, event.id);
      if (!withheld) yield event;
    }
  } finally {
    close();
  }
}

/** @param {Awaited<ReturnType<typeof verifyResponse>>} answer */
const toResponse = ({ status, headers, body }) => new Response(WITHOUT_BODY.includes(status) ? null : body, { status, headers });
