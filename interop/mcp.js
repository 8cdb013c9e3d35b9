// Drives the official MCP clients against the Go SDK's conformance server, at the URL given.
import assert from "node:assert/strict";
import { test } from "node:test";

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { Client as LegacyClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as LegacyTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const url = new URL(process.argv[2]);
const info = { name: "interop", version: "1" };
const modern = { versionNegotiation: { mode: "auto" } };

async function connect(t, client, Transport) {
  const errors = [];
  const transport = new Transport(url);
  client.onerror = (error) => errors.push(error);
  await client.connect(transport);
  t.after(async () => {
    const seen = [...errors];
    await client.close();
    assert.deepEqual(seen, []);
  });
  return transport.protocolVersion;
}

for (const { name, client, Transport, version } of [
  { name: "client 2", client: new Client(info, modern), Transport: StreamableHTTPClientTransport, version: "2026-07-28" },
  { name: "client 2 with its defaults", client: new Client(info), Transport: StreamableHTTPClientTransport, version: "2025-11-25" },
  { name: "sdk 1", client: new LegacyClient(info), Transport: LegacyTransport, version: "2025-11-25" },
]) {
  test(`${name} uses tools, resources and prompts`, async (t) => {
    assert.equal(await connect(t, client, Transport), version);
    assert.equal(client.getServerVersion().name, "mcp-conformance-test-server");
    if (version < "2026") {
      await client.ping();
    }

    assert.ok((await client.listTools()).tools.some((tool) => tool.name === "test_x_mcp_header"));
    const mirrored = await client.callTool({ name: "test_x_mcp_header", arguments: { region: "华东" } });
    assert.match(mirrored.content[0].text, /华东/);
    await assert.rejects(client.callTool({ name: "no_such_tool" }), { code: -32602 });

    const progress = [];
    const options = { onprogress: (step) => progress.push(step.progress) };
    await client.callTool({ name: "test_tool_with_progress" }, ...(client instanceof LegacyClient ? [undefined, options] : [options]));
    assert.deepEqual(progress, [0, 50, 100]);

    const { uri } = (await client.listResources()).resources.find((resource) => resource.name === "static-text");
    assert.match((await client.readResource({ uri })).contents[0].text, /static text/);
    assert.equal((await client.listResourceTemplates()).resourceTemplates.length, 1);

    assert.ok((await client.listPrompts()).prompts.length > 0);
    const prompt = await client.getPrompt({ name: "test_prompt_with_arguments", arguments: { arg1: "one", arg2: "two" } });
    assert.match(prompt.messages[0].content.text, /one.*two/);
  });
}

test("client 2 gives input over several rounds", async (t) => {
  const client = new Client(info, { ...modern, capabilities: { elicitation: { form: {} } } });
  client.setRequestHandler("elicitation/create", ({ params }) => ({
    action: "accept",
    content: "name" in params.requestedSchema.properties ? { name: "Ann" } : { color: "red" },
  }));
  await connect(t, client, StreamableHTTPClientTransport);
  const result = await client.callTool({ name: "test_input_required_result_multi_round" });
  assert.match(result.content[0].text, /Ann likes red/);
});

test("client 2 listens", { timeout: 30_000 }, async (t) => {
  const client = new Client(info, modern);
  const changed = new Promise((resolve) => client.setNotificationHandler("notifications/tools/list_changed", resolve));
  await connect(t, client, StreamableHTTPClientTransport);
  const subscription = await client.listen({ toolsListChanged: true });
  await client.callTool({ name: "test_trigger_tool_change" });
  assert.equal((await changed).method, "notifications/tools/list_changed");
  await subscription.close();
});
