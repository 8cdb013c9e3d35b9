// An agent that offers only JSON-RPC, on the official SDK at its defaults.
// Its arguments are the version of A2A, the port, and the path that it is under.
import { setTimeout as sleep } from "node:timers/promises";

import express from "express";

const [version, port, base = ""] = process.argv.slice(2);
const url = `http://agent.invalid${base}/`; // a host that the gateway must not call

const about = {
  name: "Loan officer",
  description: "Drafts loan offers.",
  version: "1",
  capabilities: { streaming: true },
  defaultInputModes: ["text/plain"],
  defaultOutputModes: ["text/plain"],
  skills: [{ id: "draft", name: "Draft an offer", description: "Drafts a loan offer.", tags: ["loans"] }],
};

async function current() {
  const { AgentCard, Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent } = await import("@a2a-js/sdk");
  const server = await import("@a2a-js/sdk/server");
  const status = (state) => ({ state: `TASK_STATE_${state.toUpperCase().replace("-", "_")}`, timestamp: new Date().toISOString() });
  return {
    ...server,
    ...(await import("@a2a-js/sdk/server/express")),
    card: AgentCard.fromJSON({ ...about, supportedInterfaces: [{ url, protocolBinding: "JSONRPC", protocolVersion: "1.0" }] }),
    textOf: (part) => part.content.value,
    task: (ids, known) => server.AgentEvent.task(known ?? Task.fromJSON({ ...ids, id: ids.taskId, status: status("submitted") })),
    status: (ids, state) => server.AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON({ ...ids, status: status(state) })),
    artifact: (ids, text) =>
      server.AgentEvent.artifactUpdate(TaskArtifactUpdateEvent.fromJSON({ ...ids, artifact: { artifactId: "offer", parts: [{ text }] } })),
  };
}

async function older() {
  const status = (state) => ({ state, timestamp: new Date().toISOString() });
  return {
    ...(await import("a2a-sdk-0.3/server")),
    ...(await import("a2a-sdk-0.3/server/express")),
    card: { ...about, url, protocolVersion: "0.3.0" },
    textOf: (part) => part.text,
    task: (ids, known) => known ?? { kind: "task", id: ids.taskId, contextId: ids.contextId, status: status("submitted") },
    status: (ids, state) => ({ kind: "status-update", ...ids, status: status(state), final: state !== "working" }),
    artifact: (ids, text) => ({ kind: "artifact-update", ...ids, artifact: { artifactId: "offer", parts: [{ kind: "text", text }] } }),
  };
}

const sdk = await (version === "0.3" ? older() : current());
const waitsOn = { "Ask me.": "input-required", "Have me sign in.": "auth-required" };
const contexts = new Map();

const executor = {
  async execute({ taskId, contextId, task, userMessage }, bus) {
    const ids = { taskId, contextId };
    const text = sdk.textOf(userMessage.parts[0]);
    contexts.set(taskId, contextId);
    bus.publish(sdk.task(ids, task));
    const steps = [sdk.status(ids, "working"), sdk.artifact(ids, "draft offer: CNY 500000 at 3.45%"), sdk.status(ids, "completed")];
    for (const step of text in waitsOn ? [sdk.status(ids, waitsOn[text])] : steps) {
      await sleep(text === "Take your time." ? 250 : 10);
      bus.publish(step);
    }
    bus.finished();
  },
  async cancelTask(taskId, bus) {
    bus.publish(sdk.status({ taskId, contextId: contexts.get(taskId) }, "canceled"));
    bus.finished();
  },
};

const requestHandler = new sdk.DefaultRequestHandler(sdk.card, new sdk.InMemoryTaskStore(), executor);
express()
  .use(`${base}/.well-known/agent-card.json`, sdk.agentCardHandler({ agentCardProvider: requestHandler }))
  .use(`${base}/`, sdk.jsonRpcHandler({ requestHandler, userBuilder: sdk.UserBuilder.noAuthentication }))
  .listen(Number(port), "127.0.0.1");
