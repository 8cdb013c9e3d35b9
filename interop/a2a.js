// Drives the official A2A clients of 1.0 and 0.3 against a loan officer, at the URL given.
// With "turns" after that, it is a2a-agent.js, which can also wait for a second message.
import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { SendMessageRequest, StreamResponse, Task } from "@a2a-js/sdk";
import { ClientFactory, JsonRpcTransportFactory } from "@a2a-js/sdk/client";
import { ClientFactory as OlderClientFactory } from "a2a-sdk-0.3/client";

const [url, turns] = process.argv.slice(2);
const hook = { url: `${url}/hook` };

// Each version's driver gives events and tasks as { kind, id, state, text }.
async function current(factory) {
  const client = await factory.createFromUrl(url);
  const view = (kind, { id, taskId, status, artifacts }) => {
    const state = status?.state.replace("TASK_STATE_", "").replace("_", "-").toLowerCase();
    return { kind, id: id ?? taskId, state, text: artifacts?.[0].parts[0].text };
  };
  return {
    client,
    task: (task) => view("task", Task.toJSON(task)),
    event: (event) => view(...Object.entries(StreamResponse.toJSON(event))[0]),
    message: (text, taskId, configuration) =>
      SendMessageRequest.fromJSON({ message: { messageId: crypto.randomUUID(), taskId, role: "ROLE_USER", parts: [{ text }] }, configuration }),
    early: { returnImmediately: true },
    pushing: { taskPushNotificationConfig: hook },
  };
}

async function older() {
  const view = ({ kind, id, taskId, status, artifacts }) => ({
    kind: kind.replace("-update", "Update"),
    id: id ?? taskId,
    state: status?.state,
    text: artifacts?.[0]?.parts[0].text,
  });
  return {
    client: await new OlderClientFactory().createFromUrl(url),
    task: view,
    event: view,
    message: (text, taskId, configuration) => ({
      message: { kind: "message", messageId: crypto.randomUUID(), taskId, role: "user", parts: [{ kind: "text", text }] },
      configuration,
    }),
    early: { blocking: false },
    pushing: { pushNotificationConfig: hook },
  };
}

const drivers = {
  "1.0 at its defaults": await current(new ClientFactory()),
  "1.0 with only JSON-RPC": await current(new ClientFactory({ transports: [new JsonRpcTransportFactory()] })),
  "0.3 at its defaults": await older(),
};

for (const [name, { client, task, event, message, early, pushing }] of Object.entries(drivers)) {
  describe(name, () => {
    test("a task is streamed and fetched", async () => {
      const events = await Array.fromAsync(client.sendMessageStream(message("a loan")), event);
      assert.deepEqual(events.map(({ kind }) => kind), ["task", "statusUpdate", "artifactUpdate", "statusUpdate"]);

      const { state, text } = task(await client.getTask({ id: events[0].id }));
      assert.equal(state, "completed");
      assert.match(text, /draft offer/);
    });

    test("a send waits for its task", async () => {
      assert.match(task(await client.sendMessage(message("a loan"))).text, /draft offer/);
    });

    test("a running task is followed to its end", async () => {
      const { id, state } = task(await client.sendMessage(message("Take your time.", undefined, early)));
      assert.notEqual(state, "completed");
      const events = await Array.fromAsync(client.resubscribeTask({ id }), event);
      assert.equal(events[0].kind, "task");
      assert.equal(events.at(-1).state, "completed");
    });

    test("refusals arrive as the protocol's own errors", async () => {
      const named = (kind) => (error) => kind.test(error.name) || kind.test(error.cause?.name);
      await assert.rejects(client.getTask({ id: "unknown" }), named(/TaskNotFound/));
      await assert.rejects(client.resubscribeTask({ id: "un/known" }).next(), named(/TaskNotFound/));
      await assert.rejects(client.sendMessage(message("a loan", undefined, pushing)), named(/PushNotificationNotSupported/));
      const { id } = task(await client.sendMessage(message("a loan")));
      await assert.rejects(client.cancelTask({ id }), named(/TaskNotCancelable/));
    });

    for (const [text, waiting] of turns ? [["Ask me.", "input-required"], ["Have me sign in.", "auth-required"]] : []) {
      test(`a task in ${waiting} takes a second message, or is cancelled`, async () => {
        const [first, other] = [task(await client.sendMessage(message(text))), task(await client.sendMessage(message(text)))];
        assert.equal(first.state, waiting);
        const events = await Array.fromAsync(client.sendMessageStream(message("a loan", first.id)), event);
        assert.deepEqual(events.slice(-2).map(({ kind, state }) => state ?? kind), ["artifactUpdate", "completed"]);
        assert.equal(task(await client.cancelTask({ id: other.id })).state, "canceled");
      });
    }
  });
}
