// The gateway takes only MCP 2026-07-28, and the SDKs' clients begin with `initialize` by default. This translates for them.
import { randomUUID } from "node:crypto";

import { parseExactly, writeExactly } from "./json.js";

/** @import { StreamEvent } from "./api.js" */
/** @typedef {(request: Request, change: (event: StreamEvent) => StreamEvent) => Promise<Response>} Send */
/** @typedef {{header: string, path: string[]}} Mirror */

const REVISION = "2026-07-28";
const OLDER = ["2025-11-25", "2025-06-18"]; // the first is offered to a client of any other
const META = "io.modelcontextprotocol/";
const HEADER_MISMATCH = -32020;
const MAX_TOOL_PAGES = 1000;
/** @type {Record<string, string>} */
const NAMED_BY = { "tools/call": "name", "prompts/get": "name", "resources/read": "uri" };

/**
 * Returns a function that answers a request of an older client, and gives nothing for any other.
 * @param {Send} send
 */
export function olderClients(send) {
  /** @type {Map<string, AbortController>} */
  const running = new Map();
  /** @type {Map<string, Mirror[]>} */
  const mirrorsOf = new Map();

  /** @param {Request} request @param {any} message @param {AbortSignal} signal @param {() => void} done */
  async function relay(request, message, signal, done) {
    /** @param {any} asked @param {Mirror[]} mirrors */
    const ask = (asked, mirrors) => send(modern(request, asked, mirrors, signal), (event) => {
      const said = parseExactly(event.data);
      if (said?.result === undefined && said?.error === undefined) return event;
      done();
      return { ...event, data: writeExactly(readable(said, asked)) };
    });
    const tool = `${request.url} ${message.params?.name}`;
    const response = await ask(message, mirrorsOf.get(tool) ?? []);
    if (message.method !== "tools/call" || response.status !== 400) return response;
    if (parseExactly(await response.clone().text())?.error?.code !== HEADER_MISMATCH) return response;

    // The call has not run. It lacks the Mcp-Param-* headers that its tool's schema asks for.
    for (let page = 0, cursor; page === 0 || (cursor && page < MAX_TOOL_PAGES); page++) {
      const listed = await send(modern(request, { ...message, method: "tools/list", params: { cursor } }, [], signal), (event) => event);
      /** @type {any} */
      const result = (await responseIn(listed))?.result;
      const found = result?.tools?.find((/** @type {any} */ { name }) => name === message.params?.name);
      if (found) return ask(message, mirrorsOf.set(tool, mirrorsIn(found.inputSchema, [])).get(tool) ?? []);
      cursor = result?.nextCursor;
    }
    return response;
  }

  /** @param {Request} request */
  return async (request) => {
    const stated = request.headers.get("mcp-protocol-version");
    const isOlder = stated !== null && stated < REVISION;
    if (request.headers.has("mcp-method") || (!isOlder && !request.headers.get("accept")?.includes("text/event-stream"))) return undefined;
    if (request.method !== "POST") return isOlder ? new Response(null, { status: 405 }) : undefined;
    const message = parseExactly(await request.clone().text());
    const begins = message?.method === "initialize" && typeof message.params?.protocolVersion === "string";
    if (!begins && !(isOlder && message?.jsonrpc)) return undefined;

    const nameOf = (/** @type {unknown} */ id) => `${request.headers.get("mcp-session-id")} ${writeExactly(id)}`;
    if (message.method === "notifications/cancelled") running.get(nameOf(message.params?.requestId))?.abort();
    if (message.id === undefined || !message.method) return new Response(null, { status: 202 });
    if (message.method === "ping") return json({ jsonrpc: "2.0", id: message.id, result: {} });

    const call = new AbortController();
    const name = nameOf(message.id);
    const done = () => void running.delete(name);
    running.set(name, call);
    if (request.signal.aborted) call.abort(request.signal.reason);
    request.signal.addEventListener("abort", () => call.abort(request.signal.reason));
    call.signal.addEventListener("abort", done);
    try {
      const response = await relay(request, message, call.signal, done);
      if (isStream(response) && !begins) return response;
      done();
      const said = await responseIn(response.clone());
      if (!said || response.headers.has("www-authenticate")) return response;
      // An older client takes any other status for a fault of the transport.
      return json(isStream(response) ? said : readable(said, message), begins ? { "mcp-session-id": randomUUID() } : {});
    } catch (error) {
      done();
      if (call.signal.aborted && !request.signal.aborted) return new Response(null, { status: 202 }); // a cancelled request gets no response
      throw error;
    }
  };
}

/** @param {Response} response */
const isStream = (response) => Boolean(response.headers.get("content-type")?.startsWith("text/event-stream"));

/** @param {unknown} message @param {Record<string, string>} [headers] */
const json = (message, headers) => new Response(writeExactly(message), { headers: { "content-type": "application/json", ...headers } });

/** Returns the JSON-RPC response that an answer is, or ends with. @param {Response} response */
async function responseIn(response) {
  let text = await response.text();
  if (isStream(response)) text = [...(text.trimEnd().split("\n\n").at(-1) ?? "").matchAll(/^data: ?([^\n]*)/gm)].map((line) => line[1]).join("\n");
  const said = parseExactly(text);
  return said?.jsonrpc && said.id !== undefined && said.id !== null ? said : undefined;
}

/**
 * Returns the request of 2026-07-28. It declares no capabilities, so that the server asks for no input.
 * @param {Request} request @param {any} message @param {Mirror[]} mirrors @param {AbortSignal} signal
 */
function modern(request, { id, method, params }, mirrors, signal) {
  const _meta = { ...params?._meta, [`${META}protocolVersion`]: REVISION, [`${META}clientCapabilities`]: {} };
  if (method === "initialize") [method, params, _meta[`${META}clientInfo`]] = ["server/discover", {}, params.clientInfo];

  const headers = new Headers([...request.headers].filter(([name]) => !/^(mcp-|content-length$|last-event-id$)/.test(name)));
  headers.set("mcp-protocol-version", REVISION);
  headers.set("mcp-method", method);
  const named = params?.[NAMED_BY[method]];
  if (typeof named === "string") headers.set("mcp-name", headerValue(named));
  for (const { header, path } of mirrors) {
    const value = path.reduce((object, name) => object?.[name], params.arguments) ?? undefined;
    if (value !== undefined) headers.set(header, headerValue(typeof value === "string" && writeExactly(value).startsWith('"') ? value : writeExactly(value)));
  }
  return new Request(request.url, { method: "POST", headers, signal, body: writeExactly({ jsonrpc: "2.0", id, method, params: { ...params, _meta } }) });
}

/** @param {string} text */
const headerValue = (text) => (/^(?! |=\?base64\?)[ -~]*(?<! )$/.test(text) ? text : `=?base64?${Buffer.from(text).toString("base64")}?=`);

/** @param {any} schema @param {string[]} above @returns {Mirror[]} */
function mirrorsIn(schema, above) {
  return Object.entries(schema?.properties ?? {}).flatMap(([name, property]) => {
    const path = [...above, name];
    return property?.["x-mcp-header"] ? [{ header: `mcp-param-${property["x-mcp-header"]}`, path }] : mirrorsIn(property, path);
  });
}

/** Returns a response as an older client can read it. @param {any} response @param {any} asked */
function readable(response, asked) {
  if (!response.result) return response;
  const result = { ...response.result };
  if (result.resultType === "input_required") {
    const message = "the server asks for input, which needs a client of MCP 2026-07-28 or the adapter";
    return { jsonrpc: "2.0", id: response.id, error: { code: -32600, message } };
  }
  if (asked.method === "initialize") return { ...response, result: greeting(result, asked.params.protocolVersion) };
  for (const newer of ["resultType", "ttlMs", "cacheScope"]) delete result[newer];
  const structured = result.structuredContent;
  if (structured !== undefined && (typeof structured !== "object" || structured === null || Array.isArray(structured))) { // which an older client would reject
    if (!result.content?.length) result.content = [{ type: "text", text: writeExactly(structured) }];
    delete result.structuredContent;
  }
  for (const tool of result.tools ?? []) if (tool.outputSchema?.type !== "object") delete tool.outputSchema;
  return { ...response, result };
}

/** Promises no news, since there is no stream to bring it. @param {any} discovered @param {string} wanted */
function greeting({ capabilities, instructions, _meta }, wanted) {
  const features = ["tools", "prompts", "resources", "completions"].filter((name) => capabilities?.[name]);
  return {
    protocolVersion: OLDER.includes(wanted) ? wanted : OLDER[0],
    capabilities: Object.fromEntries(features.map((name) => [name, {}])),
    serverInfo: { name: "unnamed", version: "", ..._meta?.[`${META}serverInfo`] },
    instructions,
  };
}
