// Reads keys as portals and people save them. Node parses the ASN.1.
import { createPrivateKey, createPublicKey, X509Certificate } from "node:crypto";

import { BankError, check } from "./error.js";
import { hex, privateKey, publicKey, unhex } from "./sm.js";

// Whatever it was given, Node exports a key on the named SM2 curve in these forms.
const ALGORITHM = "301306072a8648ce3d020106082a811ccf5501822d";
const SPKI = new RegExp(`^30..${ALGORITHM}03..00(.+)$`);
const PKCS8 = new RegExp(`^30(?:81)?..020100${ALGORITHM}04..30..0201010420(.{64})`);
const PBES2 = unhex("06092a864886f70d01050d");
const SM_ARC = unhex("2a811ccf5501"); // 1.2.156.10197.1

const NOT_A_KEY = "this is not a key in PEM, DER, base64 or hex, or it is cut short";
const WRONG_CURVE = "the key is not on the named curve SM2";

/** @type {typeof import("./api.js").readPublicKey} */
export function readPublicKey(content) {
  const blocks = decode(content);
  const keys = blocks.flatMap(parsePublic);
  check(keys.length > 0 || !blocks.some(isPrivate), "bad_key", "this is a private key, where a public one is needed");
  return publicKey(only(keys));
}

/** @type {typeof import("./api.js").readPrivateKey} */
export function readPrivateKey(content, password) {
  const blocks = decode(content);
  const keys = blocks.filter(isPrivate).map((block) => parsePrivate(block, password));
  check(keys.length > 0 || blocks.flatMap(parsePublic).length === 0, "bad_key", "this is a public key or a certificate, where a private key is needed");
  return privateKey(only(keys));
}

/** @param {Buffer[]} keys */
function only(keys) {
  check(keys.length > 0, "bad_key", NOT_A_KEY);
  check(keys.length === 1, "bad_key", `there are ${keys.length} keys or certificates, where one is needed`);
  return keys[0];
}

/** Gives the bytes of each PEM block, or of the one value. @param {string | Uint8Array} content */
function decode(content) {
  check(typeof content === "string" || content instanceof Uint8Array, "bad_key", "a key must be a string or bytes");
  const bytes = Buffer.from(content);
  const text = new TextDecoder({ fffe: "utf-16le", feff: "utf-16be" }[hex(bytes.subarray(0, 2))]).decode(bytes);
  check(!text.includes("DEK-Info:"), "bad_key", "the key has OpenSSL's legacy encryption; convert it with `openssl pkcs8 -topk8`");
  const pem = [...text.matchAll(/-----BEGIN [^-]+-----([^-]*)-----END /g)];
  if (pem.length > 0) return pem.map(([, body]) => Buffer.from(body, "base64"));

  const bare = text.replace(/\s/g, "").replace(/^0x(?=[\da-f]+$)/i, "");
  check(bare !== "", "bad_key", "the key is empty");
  if (/^[\da-f]+$/i.test(bare)) {
    check([64, 66, 128, 130].includes(bare.length) || bare.startsWith("30"), "bad_key", `${bare.length} hex digits: a private key has 64, and a public one 128 or 130`);
    return [unhex(bare)];
  }
  return [/^[A-Za-z\d+/]+=*$/.test(bare) ? Buffer.from(bare, "base64") : bytes];
}

/** Java's BigInteger puts a zero before a scalar whose top bit is set. @param {Buffer} block */
const isScalar = (block) => block.length === 32 || (block.length === 33 && block[0] === 0);

/** @param {Buffer} block */
const isEncrypted = (block) => block.subarray(0, 20).includes(PBES2);

/** @param {Buffer} block */
const isPrivate = (block) => isScalar(block) || isEncrypted(block) || importPrivate(block) !== undefined;

/** @param {Buffer} key @param {string} [passphrase] */
const importPrivate = (key, passphrase) =>
  firstOf(
    () => createPrivateKey({ key, format: "der", type: "pkcs8", passphrase }),
    () => createPrivateKey({ key, format: "der", type: "sec1" }),
  );

/** Gives the point, if the block has one. @param {Buffer} block @returns {Buffer[]} */
function parsePublic(block) {
  if (isPrivate(block)) return [];
  if (block.length === 64) return [Buffer.concat([unhex("04"), block])];
  if ((block.length === 65 && block[0] === 4) || block.length === 33) return [block];
  const key = firstOf(
    () => createPublicKey({ key: block, format: "der", type: "spki" }),
    () => new X509Certificate(block).publicKey,
  );
  // Node refuses a point that is off the curve. Ours is the better message for that.
  const point = SPKI.exec(hex(key?.export({ format: "der", type: "spki" }) ?? block));
  check(point || !key, "bad_key", WRONG_CURVE);
  return point ? [unhex(point[1])] : [];
}

/** @param {Buffer} block @param {string} [password] */
function parsePrivate(block, password) {
  if (isScalar(block)) return block.subarray(-32);
  check(password !== undefined || !isEncrypted(block), "bad_key", "the key is encrypted, and needs its password");
  const key = importPrivate(block, password);
  if (!key) throw new BankError("bad_key", `the password is wrong${block.includes(SM_ARC) ? ", or this Node lacks the key's SM encryption scheme" : ""}`);
  const scalar = PKCS8.exec(hex(key.export({ format: "der", type: "pkcs8" })));
  check(scalar, "bad_key", WRONG_CURVE);
  return unhex(scalar[1]);
}

/** @template T @param {(() => T)[]} parsers */
function firstOf(...parsers) {
  for (const parse of parsers) {
    try {
      return parse();
    } catch {
      // It is not in this form.
    }
  }
}
