// Section 2 of the profile: signing a request.
import { randomBytes } from "node:crypto";

import { check } from "./error.js";
import { hex, sm3 } from "./sm.js";

export const APP_ID = /^[A-Za-z0-9._-]{1,64}$/;
export const HEADER_NAME = /^[a-z0-9!#$%&'*+.^_`|~-]+$/;
export const HOP_BY_HOP = /^(connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade)$/;
const MCP_HEADERS = ["mcp-protocol-version", "mcp-method", "mcp-name"];
const NEVER_LISTED = /^(host|authorization|content-length|bank-.*)$/;
const ALWAYS_LISTED = /^(accept|a2a-extensions|a2a-version|content-encoding|content-type|dpop|idempotency-key|last-event-id|origin|mcp-param-.*)$/;
const JOINED = ["accept", "a2a-extensions"];
const AMBIGUOUS_PATH = /\/\/|\/\.\.?(\/|$)|[\\;]|%(?![\da-f]{2})|%([01].|7f|2f|5c|2e|3a|3b|3f|23|25)/i;

/**
 * Gives the headers to set on a request, and the digest that its answer must name.
 * @param {{method: string, target: string, headers: [string, string][], body: Uint8Array}} request With its Host.
 * @param {Pick<import("./api.js").Options, "appId" | "signingKey" | "signHeaders">} signer
 */
export async function signRequest({ method, target, headers, body }, { appId, signingKey, signHeaders = [] }) {
  check(APP_ID.test(appId), "malformed_request", "the app ID must be 1 to 64 letters, digits, dots, underscores or hyphens");
  check(HEADER_NAME.test(method.toLowerCase()), "malformed_request", "the method is not a token");
  const { path, query } = splitTarget(target);
  const listed = listHeaders(headers, signHeaders);
  const bank = {
    "app-id": appId,
    "key-id": signingKey.id,
    timestamp: String(Math.floor(Date.now() / 1000)),
    nonce: hex(randomBytes(16)),
    "body-digest": hex(sm3(body)),
  };
  const names = listed.map(([name]) => name).join(";");
  const authority = valueOf(headers, "host").toLowerCase().replace(/:(80|443)$/, "");
  check(authority, "malformed_request", "there is no host");
  const authorization = /^(?:([^ ]+) ([^ ]+))?$/.exec(valueOf(headers, "authorization"));
  check(authorization, "malformed_request", "authorization must be a scheme, one space and a token");
  const [, scheme = "", token = ""] = authorization;

  const lines = [
    ["@authority", authority],
    ["@method", method],
    ["@path", path],
    ["@query", `?${query}`],
    ...Object.entries(bank),
    ["token-scheme", scheme.toLowerCase()],
    ["token-digest", hex(sm3(token))],
    ...MCP_HEADERS.map((name) => [name, valueOf(headers, name)]),
    ["signed-headers", names],
    ...listed,
  ];
  const base = Buffer.from(`BANK-REQUEST-v1\n${lines.map(([name, value]) => `${name}:${value}\n`).join("")}`);
  const signature = Buffer.from(await signingKey.sign(base));
  check(signature.length === 64, "bad_key", "the signing key must give 64 bytes of r and s, not DER");

  const added = Object.entries({ ...bank, ...(names && { "signed-headers": names }), signature: signature.toString("base64") });
  return { headers: Object.fromEntries([...listed, ...added.map(([name, value]) => [`bank-${name}`, value])]), digest: hex(sm3(base)) };
}

/** @param {string} target */
function splitTarget(target) {
  check(/^\/[!"$-~]*$/.test(target), "malformed_request", "the target must start with /, and hold only visible ASCII without #");
  const [path] = target.split("?", 1);
  check(!AMBIGUOUS_PATH.test(path), "malformed_request", "the path has //, a dot segment, \\, ; or an escape that the profile forbids");
  return { path, query: target.slice(path.length + 1) };
}

/** Gives the headers that get a line of their own, in order. @param {[string, string][]} headers @param {string[]} chosen */
function listHeaders(headers, chosen) {
  const present = new Set(headers.map(([name]) => name.toLowerCase()));
  const names = [...present].filter((name) => ALWAYS_LISTED.test(name) || chosen.some((other) => other.toLowerCase() === name)).sort();
  for (const name of names) {
    const listable = HEADER_NAME.test(name) && !NEVER_LISTED.test(name) && !HOP_BY_HOP.test(name) && !MCP_HEADERS.includes(name);
    check(listable, "malformed_request", `the header ${JSON.stringify(name)} may not be listed`);
  }
  for (const name of linesOf(headers, "connection").join().toLowerCase().split(/[ \t,]+/)) {
    const signed = names.includes(name) || MCP_HEADERS.includes(name) || /^(host|authorization|bank-.*)$/.test(name);
    check(!signed, "malformed_request", "connection names a signed header");
  }
  return names.map((name) => [name, valueOf(headers, name, { mayBeEmpty: true })]);
}

/** @param {[string, string][]} headers @param {string} name */
const linesOf = (headers, name) => headers.filter(([other]) => other.toLowerCase() === name).map(([, value]) => value.replace(/^[ \t]+|[ \t]+$/g, ""));

/** @param {[string, string][]} headers @param {string} name */
function valueOf(headers, name, { mayBeEmpty = false } = {}) {
  const lines = linesOf(headers, name);
  const value = lines.join(", ").replace(/ $/, "");
  check(lines.length <= 1 || JOINED.includes(name), "malformed_request", `${name} is repeated`);
  check(/^[ -~]*$/.test(value), "malformed_request", `${name} holds more than printable ASCII`);
  check(value || mayBeEmpty || lines.length === 0, "malformed_request", `${name} is empty`);
  return value;
}
