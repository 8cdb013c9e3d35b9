// Prints a verified stream, with the keys that `qifeng init` wrote: node example.js DIR URL
import { readFileSync } from "node:fs";
import { join } from "node:path";

import { createClient, readPrivateKey, readPublicKey } from "qifeng-partner";

const [folder, url] = process.argv.slice(2);
const file = (/** @type {string} */ name) => readFileSync(join(folder, name));

const bank = createClient({
  gateway: new URL(url).origin,
  appId: "demo-partner",
  signingKey: readPrivateKey(file("partner/sign.key.pem")),
  decryptionKey: readPrivateKey(file("partner/enc.key.pem")),
  bankKeys: [{ key: readPublicKey(file("bank/sign.pub.pem")) }],
});

for await (const { data } of bank.events(url)) console.log(data);
console.log("The bank sealed this stream as complete.");
