// A server on the 1.x SDK, with sessions, written as the SDK's guide shows. It listens on the port given.
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";

import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { z } from "zod";

function newServer() {
  const server = new McpServer({ name: "contacts", version: "1" });
  const said = (text) => ({ content: [{ type: "text", text }] });
  server.registerTool("invite", { inputSchema: { email: z.email() } }, ({ email }) => said(`invited ${email}`));
  // Zod's earlier pattern for an address looked ahead, as many in use do.
  const handle = z.string().regex(/^(?!\.)[\w.]+$/);
  server.registerTool("mention", { inputSchema: { handle } }, ({ handle }) => said(`@${handle}`));
  // The SDK sends this question on the session's own stream, since nothing ties it to the call.
  server.registerTool("confirm", {}, async () => {
    const requestedSchema = { type: "object", properties: { sure: { type: "boolean" } } };
    const { content } = await server.server.elicitInput({ message: "Are you sure?", requestedSchema });
    return said(`sure: ${content.sure}`);
  });
  return server;
}

const transports = new Map();
createServer(async (request, response) => {
  const session = request.headers["mcp-session-id"];
  let transport = transports.get(session);
  if (request.url !== "/mcp" || (session && !transport)) {
    response.writeHead(404).end();
    return;
  }
  if (!transport) {
    transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      enableJsonResponse: true,
      onsessioninitialized: (id) => transports.set(id, transport),
    });
    await newServer().connect(transport);
  }
  await transport.handleRequest(request, response);
}).listen(Number(process.argv[2]), "127.0.0.1");
