// Drives the official MCP clients against the reference server: directly at the first URL, and through the adapter at the second.
import assert from "node:assert/strict";
import { test } from "node:test";

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { Client as OlderClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as OlderTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import * as types from "@modelcontextprotocol/sdk/types.js";

const [direct, through] = process.argv.slice(2).map((url) => new URL(url));
const info = { name: "interop", version: "1" };
const capabilities = { elicitation: {}, sampling: {} };
const elicited = { action: "accept", content: { name: "Ann" } };
const sampled = { role: "assistant", model: "none", content: { type: "text", text: "a sampled answer" } };

async function connect(t, client, transport) {
  await client.connect(transport);
  t.after(() => client.close());
  return client;
}

function older(t, url) {
  const client = new OlderClient(info, { capabilities });
  client.setRequestHandler(types.ElicitRequestSchema, () => elicited);
  client.setRequestHandler(types.CreateMessageRequestSchema, () => sampled);
  return connect(t, client, new OlderTransport(url));
}

function newer(t) {
  const client = new Client(info, { capabilities, versionNegotiation: { mode: "auto" } });
  client.setRequestHandler("elicitation/create", () => elicited);
  client.setRequestHandler("sampling/createMessage", () => sampled);
  return connect(t, client, new StreamableHTTPClientTransport(through));
}

const text = (result) => result.content.map((block) => block.text).join("\n");
const gzip = (name) => ({ name: "gzip-file-as-resource", arguments: { name, data: "data:text/plain,rates" } });
const architecture = "demo://resource/static/document/architecture.md";

test("an older client gets what it would directly", async (t) => {
  const clients = [await older(t, direct), await older(t, through)];
  for (const ask of [
    (c) => [c.getServerVersion(), c.getInstructions()],
    (c) => c.listTools(),
    (c) => c.listPrompts(),
    (c) => c.listResources(),
    (c) => c.listResourceTemplates(),
    (c) => c.readResource({ uri: architecture }),
    (c) => c.getPrompt({ name: "args-prompt", arguments: { city: "上海" } }),
    (c) => c.complete({ ref: { type: "ref/prompt", name: "completable-prompt" }, argument: { name: "department", value: "E" } }),
    (c) => c.callTool({ name: "echo", arguments: { message: "<余额>" } }),
    (c) => c.callTool({ name: "get-tiny-image" }),
    (c) => c.callTool({ name: "get-structured-content", arguments: { location: "Chicago" } }),
    (c) => c.callTool({ name: "get-sum", arguments: { a: "one" } }),
    (c) => c.callTool({ name: "trigger-elicitation-request", arguments: {} }),
    (c) => c.callTool({ name: "trigger-sampling-request", arguments: { prompt: "Hello" } }),
  ]) {
    assert.deepEqual(await ask(clients[1]), await ask(clients[0]), String(ask));
  }
});

test("an older client hears of progress and changes", { timeout: 30_000 }, async (t) => {
  const client = await older(t, through);
  const [changed, updated] = [types.ResourceListChangedNotificationSchema, types.ResourceUpdatedNotificationSchema].map(
    (kind) => new Promise((resolve) => client.setNotificationHandler(kind, resolve)),
  );
  const progress = [];
  const long = { name: "trigger-long-running-operation", arguments: { duration: 0.3, steps: 3 } };
  await client.callTool(long, undefined, { onprogress: (step) => progress.push(step.progress) });
  assert.deepEqual(progress.slice(0, 2), [1, 2]); // the SDK drops what comes in one read with the result

  await client.subscribeResource({ uri: architecture });
  await client.callTool({ name: "toggle-subscriber-updates", arguments: {} });
  assert.equal((await updated).params.uri, architecture);
  await client.callTool({ name: "toggle-subscriber-updates", arguments: {} });

  const { uri } = (await client.callTool(gzip("older.gz"))).content[0];
  await changed;
  assert.equal((await client.readResource({ uri })).contents[0].mimeType, "application/gzip"); // which only its session has
});

test("a newer client gives input in rounds, and listens", { timeout: 30_000 }, async (t) => {
  const client = await newer(t);
  assert.equal(client.getServerVersion().name, "mcp-servers/everything");
  assert.equal(client.getServerCapabilities().tasks, undefined);
  assert.match(text(await client.callTool({ name: "trigger-elicitation-request", arguments: {} })), /Name: Ann/);
  assert.match(text(await client.callTool({ name: "trigger-sampling-request", arguments: { prompt: "Hello" } })), /a sampled answer/);

  const changed = new Promise((resolve) => client.setNotificationHandler("notifications/resources/list_changed", resolve));
  const subscription = await client.listen({ resourcesListChanged: true });
  await client.callTool(gzip("newer.gz"));
  await changed;
  await subscription.close();
});
