// JSON that keeps each number's digits. One that a float would change is held as a marked string.
import { randomUUID } from "node:crypto";

const MARK = randomUUID();
const TOKENS = /\\.|"|-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?/g;
const MARKED = new RegExp(`"${MARK}([^"]*)"`, "g");

/** Returns undefined for what is not JSON. @param {string} text @returns {any} */
export function parseExactly(text) {
  let quoted = false;
  const marked = text.replace(TOKENS, (token) => {
    if (token === '"') quoted = !quoted;
    return quoted || !/^[-\d]/.test(token) || String(Number(token)) === token ? token : `"${MARK}${token}"`;
  });
  try {
    return JSON.parse(marked);
  } catch {
    return undefined;
  }
}

/** @param {unknown} value */
export const writeExactly = (value) => (JSON.stringify(value) ?? "").replace(MARKED, "$1");
