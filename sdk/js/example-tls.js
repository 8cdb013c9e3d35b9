// Calls a gateway over mutual TLS, and prints the verified answer: node example-tls.js DIR URL
import { readFileSync } from "node:fs";
import { join } from "node:path";

import { createClient, readPrivateKey, readPublicKey } from "qifeng-partner";

const [folder, url] = process.argv.slice(2);
const file = (/** @type {string} */ name) => readFileSync(join(folder, name));

const bank = createClient({
  gateway: new URL(url).origin,
  tls: { ca: file("bank/tls-ca.pem"), cert: file("partner/tls.pem"), key: file("partner/tls.key.pem") },
  appId: "demo-partner",
  signingKey: readPrivateKey(file("partner/sign.key.pem")),
  decryptionKey: readPrivateKey(file("partner/enc.key.pem")),
  bankKeys: [{ key: readPublicKey(file("bank/sign.pub.pem")) }],
});

const response = await bank.fetch(url);
console.log(response.status, await response.text());
