// Drives the official A2A client against the sample bank, at the URL given.
import assert from "node:assert/strict";
import { test } from "node:test";

import { SendMessageRequest, TaskState } from "@a2a-js/sdk";
import { ClientFactory } from "@a2a-js/sdk/client";

const client = await new ClientFactory().createFromUrl(process.argv[2]);

function send(text, configuration) {
  return SendMessageRequest.fromJSON({ message: { messageId: crypto.randomUUID(), role: "ROLE_USER", parts: [{ text }] }, configuration });
}

test("a task is streamed and fetched", async () => {
  const events = await Array.fromAsync(client.sendMessageStream(send("a loan")), (event) => event.payload);
  assert.deepEqual(events.map((event) => event.$case), ["task", "statusUpdate", "artifactUpdate", "statusUpdate"]);

  const { id } = events[0].value;
  const task = await client.getTask({ id });
  assert.equal(task.status.state, TaskState.TASK_STATE_COMPLETED);
  assert.match(task.artifacts[0].parts[0].content.value, /draft offer/);
});

test("a running task is followed to its end", async () => {
  const { id } = await client.sendMessage(send("Take your time.", { returnImmediately: true }));
  const events = await Array.fromAsync(client.resubscribeTask({ id }), (event) => event.payload);
  assert.equal(events[0].$case, "task");
  assert.equal(events.at(-1).value.status.state, TaskState.TASK_STATE_COMPLETED);
});

test("refusals arrive as the protocol's own errors", async () => {
  await assert.rejects(client.getTask({ id: "unknown" }), { name: /TaskNotFound/ });
  const pushing = send("a loan", { taskPushNotificationConfig: { url: "http://127.0.0.1:1/hook" } });
  await assert.rejects(client.sendMessage(pushing), { name: /PushNotificationNotSupported/ });
});
