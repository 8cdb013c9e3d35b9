// What a partner gives the library before any answer comes: keys in OpenSSL's forms, options and requests.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { inspect } from "node:util";

import { createClient, readPrivateKey, readPublicKey } from "qifeng-partner";

const folder = mkdtempSync(join(tmpdir(), "keys-"));
after(() => rmSync(folder, { recursive: true }));

/** @param {string} command @param {Buffer} [input] */
const openssl = (command, input) => execFileSync("openssl", command.split(" "), { input, cwd: folder, stdio: "pipe" });

// The scalar of partner-sign in docs/profile-examples.json is the SM3 of its name.
const scalar = openssl("sm3 -binary", Buffer.from("partner-sign")).toString("hex");
const id = "ab9a8c231e2db12cc04b46ba1cc2621a";
const pkcs8 = openssl("pkey -inform DER", Buffer.from(`30310201010420${scalar}a00a06082a811ccf5501822d`, "hex"));
writeFileSync(join(folder, "key.pem"), pkcs8);
const spki = openssl("pkey -pubout -in key.pem");
const spkiDer = openssl("pkey -pubout -outform DER -in key.pem");
const point = spkiDer.subarray(-65).toString("hex");
const certificate = openssl("req -x509 -sm3 -subj /CN=partner -key key.pem");
const encrypted = openssl("pkcs8 -topk8 -passout pass:口令 -in key.pem");
const p256 = openssl("ecparam -genkey -name prime256v1");

/** @param {string | Buffer} content */
function asPeopleSave(content) {
  const text = content.toString();
  const windows = `\ufeff\r\n${text.replaceAll("\n", " \r\n  ")}\r\n`;
  return [text, Buffer.from(text), windows, Buffer.from(windows, "utf16le"), text.replaceAll("\n", " ")];
}

/** @param {Buffer} der */
const unwrapped = (der) => [der, ...asPeopleSave(der.toString("base64")), der.toString("hex")];

test("a private key is read in every form", () => {
  const sec1 = openssl("ec -in key.pem");
  const texts = [
    pkcs8, sec1, encrypted, scalar, scalar.toUpperCase(), `0x${scalar}`, `00${scalar}`, `${certificate}${pkcs8}`,
    `${openssl("ecparam -name SM2")}${sec1.toString().replaceAll("SM2 PRIVATE", "EC PRIVATE")}`,
    openssl("pkcs8 -topk8 -v2 sm4-cbc -passout pass:口令 -in key.pem"),
  ];
  const ders = [openssl("pkcs8 -topk8 -nocrypt -outform DER -in key.pem"), openssl("ec -outform DER -in key.pem"), Buffer.from(scalar, "hex")];
  for (const form of [...texts.flatMap(asPeopleSave), ...ders.flatMap(unwrapped)]) assert.equal(readPrivateKey(form, "口令").id, id);
});

test("a public key is read in every form", () => {
  const texts = [spki, certificate, point, point.slice(2).toUpperCase(), openssl("ec -pubout -conv_form compressed -in key.pem")];
  const ders = [spkiDer, openssl("x509 -outform DER", certificate), spkiDer.subarray(-65)];
  for (const form of [...texts.flatMap(asPeopleSave), ...ders.flatMap(unwrapped)]) assert.equal(readPublicKey(form).id, id);
});

test("what is wrong with a key is named", () => {
  const offCurve = Buffer.from(spkiDer).fill(1, spkiDer.length - 1);
  /** @type {[() => unknown, RegExp][]} */
  const cases = [
    [() => readPrivateKey(spki), /a public key/],
    [() => readPrivateKey(point), /a public key/],
    [() => readPrivateKey(certificate), /a certificate/],
    [() => readPrivateKey(p256), /not on the named curve/],
    [() => readPrivateKey(openssl("genpkey -algorithm ed25519")), /not on the named curve/],
    [() => readPrivateKey(encrypted), /needs its password/],
    [() => readPrivateKey(encrypted, "guess"), /password is wrong$/],
    [() => readPrivateKey(openssl("ec -aes128 -passout pass:word -in key.pem"), "word"), /legacy encryption/],
    [() => readPrivateKey("00".repeat(32)), /out of range/],
    [() => readPrivateKey("fffffffeffffffffffffffffffffffff7203df6b21c6052b53bbf40939d54122"), /out of range/],
    [() => readPrivateKey(scalar.slice(1)), /63 hex digits/],
    [() => readPrivateKey(pkcs8.subarray(0, 100)), /cut short/],
    [() => readPrivateKey("partner/sign.key.pem"), /not a key/],
    [() => readPrivateKey(" \n"), /empty/],
    [() => readPublicKey(pkcs8), /a private key/],
    [() => readPublicKey(encrypted), /a private key/],
    [() => readPublicKey(scalar), /a private key/],
    [() => readPublicKey(openssl("pkey -pubout", p256)), /not on the named curve/],
    [() => readPublicKey(offCurve), /not on the SM2 curve/],
    [() => readPublicKey("00".repeat(64)), /not on the SM2 curve/],
    [() => readPublicKey(`${certificate}${certificate}`), /2 keys or certificates/],
  ];
  for (const [read, message] of cases) assert.throws(read, { code: "bad_key", message }, String(read));
});

test("signatures are randomised, and do not depend on Math.random", (t) => {
  t.mock.method(Math, "random", () => 0.5);
  const key = readPrivateKey(scalar);
  assert.notDeepEqual(key.sign(pkcs8), key.sign(pkcs8));
});

const options = { gateway: "http://127.0.0.1", appId: "erp", signingKey: readPrivateKey("11".repeat(32)), bankKeys: [{ key: readPublicKey(point) }] };

test("logging the options shows no private key", () => {
  assert.doesNotMatch(inspect(options, { depth: null, showHidden: true }), /1111/);
});

test("wrong options are named", () => {
  /** @type {[object, RegExp][]} */
  const cases = [
    [{ gateway: "bank" }, /must be a URL/],
    [{ gateway: "http://bank.example" }, /must be https/],
    [{ gateway: "https://bank.example/mcp" }, /no user, path or query/],
    [{ appId: undefined }, /appId/],
    [{ signingKey: scalar }, /signingKey/],
    [{ requireEncryption: true }, /decryptionKey/],
    [{ decryptionKey: options.signingKey }, /one use/],
    [{ decryptionKey: [readPrivateKey("22".repeat(32)), options.signingKey] }, /one use/],
    [{ decryptionKey: [scalar] }, /or a list of them/],
    [{ decryptionKey: [], requireEncryption: true }, /decryptionKey/],
    [{ bankKeys: [] }, /at least one/],
    [{ bankKeys: [readPublicKey(point)] }, /must be {key}/],
    [{ bankKeys: [{ key: readPublicKey(point), notAfter: "2030-01-01" }] }, /valid Dates/],
    [{ signingKey: readPrivateKey(scalar) }, /a key of your own/],
  ];
  for (const [changes, message] of cases) assert.throws(() => createClient({ ...options, ...changes }), { name: "TypeError", message });
});

test("nothing is sent to another origin, or with an ambiguous path", async (t) => {
  const fetch = t.mock.fn(async () => new Response());
  const bank = createClient({ ...options, fetch });
  for (const url of ["http://127.0.0.1:81/mcp", "//localhost/mcp", "/a%2Fb"]) await assert.rejects(bank.fetch(url), { code: "malformed_request" });
  assert.equal(fetch.mock.callCount(), 0);
});

test("a redirect is not followed, and nothing of an unsealed answer is passed on", async () => {
  let requests = 0;
  const server = createServer((_, response) => {
    requests++;
    response.writeHead(307, { location: "/elsewhere", "bank-error": "pay me", connection: "close" }).end("pay me");
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", () => resolve(null)));
  const bank = createClient({ ...options, gateway: `http://127.0.0.1:${Object(server.address()).port}` });
  await assert.rejects(bank.fetch("/mcp").finally(() => server.close()), { message: "unsealed: an answer of status 307 has no seal" });
  assert.equal(requests, 1);
  await assert.rejects(bank.fetch("/mcp"), { code: "gateway_unreachable" });
});
