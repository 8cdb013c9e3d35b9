// Calls contacts-server.js through the adapter at the URL given, where its tools are pinned.
import assert from "node:assert/strict";
import { test } from "node:test";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

test("a pinned schema from zod is enforced, and a question reaches the client", async (t) => {
  const client = new Client({ name: "interop", version: "1" }, { capabilities: { elicitation: {} } });
  client.setRequestHandler(ElicitRequestSchema, () => ({ action: "accept", content: { sure: true } }));
  await client.connect(new StreamableHTTPClientTransport(new URL(process.argv[2])));
  t.after(() => client.close());

  const invite = (email) => client.callTool({ name: "invite", arguments: { email } });
  assert.equal((await invite("ann@bank.example")).content[0].text, "invited ann@bank.example");
  const refused = await invite(".ann@bank.example");
  assert.equal(refused.isError, true);
  assert.equal(refused._meta["qifeng/refusal"].code, "bad_arguments");

  const mention = (handle) => client.callTool({ name: "mention", arguments: { handle } });
  assert.equal((await mention("ann.li")).content[0].text, "@ann.li");
  assert.equal((await mention(".ann"))._meta["qifeng/refusal"].code, "bad_arguments");

  assert.equal((await client.callTool({ name: "confirm" })).content[0].text, "sure: true");
});
