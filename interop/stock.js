// Drives the official MCP clients, with no adapter, at a gateway that has opened only the sample bank's "reconcile".
import assert from "node:assert/strict";
import { test } from "node:test";

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { Client as LegacyClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as LegacyTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const url = new URL(process.argv[2]);
const info = { name: "interop", version: "1" };
const withKey = (key) => ({ requestInit: { headers: { Authorization: `Bearer ${key}` } } });

for (const { name, newClient, Transport } of [
  { name: "client 2", newClient: () => new Client(info, { versionNegotiation: { mode: "auto" } }), Transport: StreamableHTTPClientTransport },
  { name: "client 2 with its defaults", newClient: () => new Client(info), Transport: StreamableHTTPClientTransport },
  { name: "sdk 1", newClient: () => new LegacyClient(info), Transport: LegacyTransport },
]) {
  test(`${name} sees and calls only what is open`, async (t) => {
    const client = newClient();
    const errors = [];
    client.onerror = (error) => errors.push(error);
    await client.connect(new Transport(url, withKey(process.env.API_KEY)));
    t.after(() => client.close());

    assert.deepEqual((await client.listTools()).tools.map((tool) => tool.name), ["reconcile"]);
    const progress = [];
    const options = { onprogress: (step) => progress.push(step.progress) };
    const asked = { name: "reconcile", arguments: { account: "6222-01" } };
    const result = await client.callTool(asked, ...(client instanceof LegacyClient ? [undefined, options] : [options]));
    assert.match(result.content[0].text, /6222-01 balances/);
    assert.deepEqual(progress, [1, 2, 3]);
    assert.deepEqual(errors, []);

    for (const closed of ["credit_report", "loan_limit", "set_loan_limit", "no_such_tool"]) {
      await assert.rejects(client.callTool({ name: closed, arguments: { customer: "c-1" } }), /not open to stock clients/);
    }
  });

  test(`${name} cannot connect with a wrong key`, async () => {
    await assert.rejects(newClient().connect(new Transport(url, withKey(`${process.env.API_KEY}0`))));
  });
}
