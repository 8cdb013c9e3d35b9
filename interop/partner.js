// Drives the partner library and the official clients against a gateway: node partner.js DIR GATEWAY [RESTART]
// With RESTART, a URL that kills and restarts the gateway, the routes must be encrypted.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";

import { SendMessageRequest, TaskState } from "@a2a-js/sdk";
import { ClientFactory, DefaultAgentCardResolver, RestTransportFactory } from "@a2a-js/sdk/client";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { Client as LegacyClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as LegacyTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

import { createClient, readPrivateKey, readPublicKey } from "../sdk/js/src/index.js";

const [folder, gateway, restart] = process.argv.slice(2);
const encrypted = Boolean(restart);
const file = (name) => readFileSync(join(folder, name));
const options = {
  gateway,
  appId: "demo-partner",
  signingKey: readPrivateKey(file("partner/sign.key.pem")),
  decryptionKey: readPrivateKey(file("partner/enc.key.pem")),
  bankKeys: [{ key: readPublicKey(file("bank/sign.pub.pem")) }],
  requireEncryption: encrypted,
};
const bank = (changes) => createClient({ ...options, ...changes });

async function mcpClient(t, changes) {
  const client = new Client({ name: "partner", version: "1" }, { versionNegotiation: { mode: "auto" } });
  await client.connect(new StreamableHTTPClientTransport(new URL("/mcp", gateway), { fetch: bank(changes).fetch }));
  t.after(() => client.close());
  return client;
}

function a2aClient(changes) {
  const fetchImpl = bank(changes).fetch;
  const factory = new ClientFactory({ transports: [new RestTransportFactory({ fetchImpl })], cardResolver: new DefaultAgentCardResolver({ fetchImpl }) });
  return factory.createFromUrl(gateway);
}

const reconcile = { name: "reconcile", arguments: { account: "华东" } };
const message = (text) => SendMessageRequest.fromJSON({ message: { messageId: crypto.randomUUID(), role: "ROLE_USER", parts: [{ text }] } });
const wholeTask = ["task", "statusUpdate", "artifactUpdate", "statusUpdate"];

async function collect(events, into = []) {
  for await (const event of events) into.push(event.payload ?? event);
  return into;
}

// Gives a fetch that damages the frames of the streams whose requests match.
function damaging(requests, damage) {
  return async (url, init) => {
    const response = await fetch(url, init);
    if (!requests.test(`${url} ${init.headers.get("mcp-method")}`)) return response;
    return new Response(damage((await response.text()).split(/(?<=\n\n)/)).join(""), response);
  };
}

const damages = [
  { name: "cut before its ending", code: "truncated", damage: (frames) => frames.slice(0, -1) },
  { name: "cut inside an event", code: "truncated", damage: (frames) => [...frames.slice(0, -2), frames.at(-2).slice(0, 50)] },
  { name: "missing its last event", code: "broken_chain", damage: (frames) => frames.toSpliced(-2, 1) },
  { name: "given another reason", code: "broken_chain", damage: (frames) => frames.with(-1, frames.at(-1).replace('"complete"', '"limit"')) },
];

test("the MCP client lists tools and calls one, with progress", async (t) => {
  const client = await mcpClient(t);
  assert.ok((await client.listTools()).tools.some((tool) => tool.name === "reconcile"));
  const progress = [];
  const result = await client.callTool(reconcile, { onprogress: (step) => progress.push(step.progress) });
  assert.match(result.content[0].text, /华东 balances/);
  assert.deepEqual(progress, [1, 2, 3]);
});

for (const [line, Default, Transport] of [["2", Client, StreamableHTTPClientTransport], ["1", LegacyClient, LegacyTransport]]) {
  const connect = async (t, changes) => {
    const client = new Default({ name: "partner", version: "1" });
    await client.connect(new Transport(new URL("/mcp", gateway), { fetch: bank(changes).fetch }));
    t.after(() => client.close());
    return client;
  };
  const call = (client, params, options) => client.callTool(params, ...(Default === LegacyClient ? [undefined, options] : [options]));

  test(`the default client of MCP SDK ${line} connects, lists and calls`, async (t) => {
    const client = await connect(t);
    const errors = [];
    client.onerror = (error) => errors.push(error);
    assert.equal(client.getServerVersion().name, "sample-bank");
    await client.ping();
    assert.ok((await client.listTools()).tools.some((tool) => tool.name === "reconcile"));
    const progress = [];
    const result = await call(client, reconcile, { onprogress: (step) => progress.push(step.progress) });
    assert.match(result.content[0].text, /华东 balances/);
    assert.deepEqual(progress, [1, 2, 3]);
    assert.equal((await call(client, { name: "regional", arguments: { region: "华东" } })).content[0].text, "华东");
    await assert.rejects(call(client, { name: "no_such_tool" }), { code: -32602 });
    assert.deepEqual(errors, []);
  });

  test(`the default client of MCP SDK ${line} gets no result from a cut stream, and can cancel`, async (t) => {
    await assert.rejects(call(await connect(t, { fetch: damaging(/tools\/call/, damages[0].damage) }), reconcile, { onprogress() {} }), /truncated: /);
    let connection;
    const client = await connect(t, { fetch: (url, init) => ((connection = init.signal), fetch(url, init)) });
    const caller = new AbortController();
    await assert.rejects(call(client, reconcile, { signal: caller.signal, onprogress: () => caller.abort() }));
    for (let turn = 0; turn < 20; turn++) await setImmediate(); // the notification is read without any I/O
    assert.ok(connection.aborted);
  });
}

test("translation keeps the digits of a number that no float holds", async () => {
  let sent;
  const client = bank({ fetch: (url, init) => ((sent ??= String(init.body)), fetch(url, init)) });
  const numbers = '{"a":12345678901234567890,"b":0.10,"c":"\\"1.50\\\\","d":1e400}';
  const headers = { "content-type": "application/json", accept: "application/json, text/event-stream", "mcp-protocol-version": "2025-11-25" };
  await (await client.fetch("/mcp", { method: "POST", headers, body: `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"x","arguments":${numbers}}}` })).text();
  assert.ok(sent.includes(numbers) && sent.includes("2026-07-28"), sent);
});

test("the A2A client streams and fetches a task, and gets refusals as its own errors", async () => {
  const client = await a2aClient();
  const events = await collect(client.sendMessageStream(message("a loan")));
  assert.deepEqual(events.map((event) => event.$case), wholeTask);
  assert.match((await client.getTask({ id: events[0].value.id })).artifacts[0].parts[0].content.value, /draft offer/);
  await assert.rejects(client.getTask({ id: "unknown" }), { name: /TaskNotFound/ });
});

for (const { name, code, damage } of damages) {
  const failure = { message: new RegExp(`${code}: `) };

  test(`a stream ${name} fails the MCP call`, async (t) => {
    const client = await mcpClient(t, { fetch: damaging(/tools\/call/, damage) });
    await assert.rejects(client.callTool(reconcile, { onprogress() {} }), failure);
  });

  test(`a stream ${name} fails the A2A client, which resumes with no gap or repeat`, async () => {
    let id, cursor;
    const client = await a2aClient({ fetch: damaging(/message:stream/, damage), onCursor: (...point) => ([id, cursor] = point) });
    const [sent, events] = [message("a loan"), []];
    await assert.rejects(collect(client.sendMessageStream(sent), events), failure);
    // A busy gateway may put all the events under the one seal that was spoilt. Then only the message is known.
    await collect(id ? client.resubscribeTask({ id }, { serviceParameters: { "Last-Event-ID": cursor } }) : client.sendMessageStream(sent), events);
    assert.deepEqual(events.map((event) => event.$case), wholeTask);
  });

  test(`a plain stream ${name} fails its reader`, async () => {
    const client = bank({ fetch: damaging(/statement/, damage) });
    await assert.rejects(client.fetch("/http/statement").then((response) => response.text()), { code });
  });
}

test("a task may be named in the query", async () => {
  const { id } = (await (await a2aClient()).sendMessageStream(message("Take your time.")).next()).value.payload.value;
  const events = await bank().fetch(`/a2a/tasks/-:subscribe?id=${id}`, { method: "POST", headers: { "A2A-Version": "1.0" } });
  assert.match(await events.text(), /TASK_STATE_COMPLETED/);
});

test("a plain route gives native answers with only the sealed headers", async () => {
  const rates = await bank().fetch("/http/rates?pair=USD%2FCNY&名=值");
  assert.deepEqual([...rates.headers], [["cache-control", "no-store"], ["content-type", "application/json"]]);
  assert.equal((await rates.json()).rate, "7.1042");
  assert.match(await (await bank().fetch("/http/statement")).text(), /^id: 1\ndata: {"payee":"华东贸易".*\n\nid: 2\ndata: .*\n\n$/);
  await assert.rejects(collect(bank().events("/nowhere")), (error) => error.code === "not_a_stream" && error.cause.status === 404);
});

test("an answer to an earlier request is refused", async () => {
  let first;
  const client = bank({ fetch: async (url, init) => (first ??= await fetch(url, init)).clone() });
  assert.ok((await client.fetch("/http/rates")).ok);
  await assert.rejects(client.fetch("/http/rates"), { code: "wrong_request" });
});

test("wrong keys and settings are named", async () => {
  const stranger = readPrivateKey("11".repeat(32));
  await assert.rejects(bank({ signingKey: stranger }).fetch("/http/rates"), { code: "unsealed", message: /claims unknown_key/ });
  await assert.rejects(bank({ bankKeys: [{ ...options.bankKeys[0], notAfter: new Date(0) }] }).fetch("/http/rates"), { code: "untrusted_key" });
  await assert.rejects(bank({ decryptionKey: stranger, requireEncryption: true }).fetch("/http/rates"), { code: encrypted ? "decryption" : "plaintext" });
});

test("during a rotation, the right one of several keys is used", async () => {
  const bankKeys = [{ key: readPublicKey(readFileSync(new URL("../docs/sample/bank.pub.pem", import.meta.url))) }, ...options.bankKeys];
  assert.ok((await bank({ bankKeys, decryptionKey: [readPrivateKey("11".repeat(32)), options.decryptionKey] }).fetch("/http/rates")).ok);
});

test("events come before their stream has ended, and an abort is no clean end", async () => {
  const caller = new AbortController();
  const events = bank().events("/http/endless", { signal: caller.signal });
  assert.equal((await events.next()).value.data, "first");
  const waiting = events.next();
  globalThis.gc(); // a Request follows its signal only weakly
  caller.abort(new Error("enough"));
  await assert.rejects(waiting, { message: "enough" });
});

test("a stream that the upstream broke off fails with the bank's reason", async () => {
  const events = [];
  await assert.rejects(collect(bank().events("/http/broken"), events), { code: "upstream_error" });
  assert.deepEqual(events.map((event) => event.data), ["first"]);
});

if (restart) {
  test("the A2A client resumes a task after its gateway was killed", async () => {
    const cursors = [];
    const client = await a2aClient({ onCursor: (_, cursor) => cursors.push(cursor) });
    const stream = client.sendMessageStream(message("Take your time."));
    const { id } = (await stream.next()).value.payload.value;
    await fetch(restart);
    await assert.rejects(collect(stream), { message: /^truncated: / });

    const rest = await collect(client.resubscribeTask({ id }, { serviceParameters: { "Last-Event-ID": cursors.at(-1) } }));
    assert.equal(rest.at(-1).value.status.state, TaskState.TASK_STATE_COMPLETED);
    assert.deepEqual(cursors.map((cursor) => Number(cursor.split("-")[1])), cursors.map((_, i) => i + 1));
  });
}
