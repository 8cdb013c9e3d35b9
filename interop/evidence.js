// Calls the sample bank with each official client, at the URL given. It prints, as a line of JSON for
// each call, the request digest, and what the client was asked to send and handed back.
import { SendMessageRequest, StreamResponse, Task } from "@a2a-js/sdk";
import { ClientFactory, JsonRpcTransportFactory } from "@a2a-js/sdk/client";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { Client as LegacyClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as LegacyTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ClientFactory as OlderClientFactory } from "a2a-sdk-0.3/client";

const url = process.argv[2];
const info = { name: "evidence", version: "1" };

let digest;
const plainFetch = globalThis.fetch;
globalThis.fetch = async (input, init) => {
  const response = await plainFetch(input, init);
  if (init?.method === "POST" || !response.url.endsWith("/mcp")) {
    digest = response.headers.get("Qifeng-Request-Digest") ?? digest;
  }
  return response;
};

function save(name, request, payload) {
  console.log(JSON.stringify({ name, digest, request: request && JSON.stringify(request, null, 2), payload: JSON.stringify(payload, null, 2) }));
}

for (const [name, client, Transport] of [
  ["MCP 2 negotiating", new Client(info, { versionNegotiation: { mode: "auto" } }), StreamableHTTPClientTransport],
  ["MCP 2", new Client(info), StreamableHTTPClientTransport],
  ["MCP 1", new LegacyClient(info), LegacyTransport],
]) {
  await client.connect(new Transport(new URL(`${url}/mcp`)));
  save(`${name} list`, undefined, await client.listTools());
  const request = { name: "reconcile", arguments: { account: "华东<1>" } };
  const progress = [];
  const options = { onprogress: (step) => progress.push(step) };
  save(`${name} call`, request, await client.callTool(request, ...(client instanceof LegacyClient ? [undefined, options] : [options])));
  save(`${name} progress`, undefined, progress[1]);
  await client.close();
}

for (const [name, factory] of [
  ["A2A 1.0", new ClientFactory()],
  ["A2A 1.0 JSON-RPC", new ClientFactory({ transports: [new JsonRpcTransportFactory()] })],
]) {
  const client = await factory.createFromUrl(url);
  const message = () => SendMessageRequest.fromJSON({ message: { messageId: crypto.randomUUID(), role: "ROLE_USER", parts: [{ text: "a loan" }] } });
  const request = message();
  const task = await client.sendMessage(request);
  save(`${name} send`, SendMessageRequest.toJSON(request), Task.toJSON(task));
  save(`${name} send in memory`, request, task);
  const events = await Array.fromAsync(client.sendMessageStream(message()));
  save(`${name} event`, undefined, StreamResponse.toJSON(events[2]));
  save(`${name} event in memory`, undefined, events[3]);
}

const older = await new OlderClientFactory().createFromUrl(url);
const message = () => ({ message: { kind: "message", messageId: crypto.randomUUID(), role: "user", parts: [{ kind: "text", text: "a loan" }] } });
const request = message();
const task = await older.sendMessage(request);
save("A2A 0.3 send", request, task);
save("A2A 0.3 get", { id: task.id }, await older.getTask({ id: task.id }));
save("A2A 0.3 event", undefined, (await Array.fromAsync(older.sendMessageStream(message())))[3]);
