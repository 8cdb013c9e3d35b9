// The SM algorithms, on bytes. Only this file meets sm-crypto-v2.
import { createHash } from "node:crypto";

import { sm2, sm4 } from "sm-crypto-v2";

import { attempt, check } from "./error.js";

const ORDER = 0xfffffffeffffffffffffffffffffffff7203df6b21c6052b53bbf40939d54123n;
const WITH_Z = { hash: true, userId: "1234567812345678" }; // by default the library signs the bare message
const C1C3C2 = 1;
const TAG_BYTES = 16;
const REMEMBERED_SIGNATURES = 256;

/** @param {Uint8Array} bytes */
export const hex = (bytes) => Buffer.from(bytes).toString("hex");

/** @param {string} digits */
export const unhex = (digits) => Buffer.from(digits, "hex");

/** @param {(string | Uint8Array)[]} parts */
export const sm3 = (...parts) => parts.reduce((hash, part) => hash.update(part), createHash("sm3")).digest();

/** @param {Uint8Array} bytes @param {bigint} limit */
function inRange(bytes, limit) {
  const value = BigInt(`0x${hex(bytes)}`);
  return value > 0n && value < limit;
}

/** @param {string} point */
const keyId = (point) => hex(sm3(unhex(point)).subarray(0, 16));

/** @param {Uint8Array} encoded A point in SEC1 form. @returns {import("./api.js").PublicKey} */
export function publicKey(encoded) {
  const point = attempt(() => sm2.precomputePublicKey(hex(encoded), 4), "bad_key", "the point is not on the SM2 curve");
  const verified = new Set(); // answers in one tree share a signature
  return {
    id: keyId(point.toHex(false)),
    verify(message, signature) {
      // The library throws on an s out of range, and takes a signature of any length.
      if (signature.length !== 64 || !inRange(signature.subarray(0, 32), ORDER) || !inRange(signature.subarray(32), ORDER)) return false;
      const pair = hex(sm3(signature, message));
      if (verified.has(pair)) return true;
      if (!sm2.doVerifySignature(message, hex(signature), point, WITH_Z)) return false;
      if (verified.size === REMEMBERED_SIGNATURES) verified.clear();
      verified.add(pair);
      return true;
    },
  };
}

/**
 * The scalar stays in the closure, so logging a key or its options does not show it.
 * @param {Uint8Array} scalar @returns {import("./api.js").SigningKey & import("./api.js").DecryptionKey}
 */
export function privateKey(scalar) {
  check(inRange(scalar, ORDER - 1n), "bad_key", "the private key is out of range for SM2");
  const secret = hex(scalar);
  const point = sm2.getPublicKeyFromPrivateKey(secret);
  return {
    id: keyId(point),
    sign: (message) => unhex(sm2.doSignature(message, secret, { ...WITH_Z, publicKey: point })),
    decrypt(ciphertext) {
      // The library wants no 0x04. It throws if C1 is off the curve, but gives an empty array if C3 is wrong.
      const plaintext = sm2.doDecrypt(hex(ciphertext.subarray(1)), secret, C1C3C2, { output: "array" });
      check(plaintext.length > 0, "decryption", "the ciphertext is not for this key");
      return plaintext;
    },
  };
}

/** @param {Uint8Array} key @param {number} counter @param {Uint8Array} associatedData @param {Uint8Array} ciphertext */
export function decryptGcm(key, counter, associatedData, ciphertext) {
  check(ciphertext.length >= TAG_BYTES, "decryption", "the ciphertext is shorter than its tag");
  const iv = unhex(counter.toString(16).padStart(24, "0"));
  const [body, tag] = [ciphertext.subarray(0, -TAG_BYTES), ciphertext.subarray(-TAG_BYTES)];
  // Without a tag, the library would decrypt unchecked.
  const open = () => sm4.decrypt(body, key, { mode: "gcm", output: "array", iv, associatedData, tag });
  return Buffer.from(attempt(open, "decryption", "the ciphertext does not match its tag"));
}
