/** @import { ErrorCode } from "./api.js" */

export class BankError extends Error {
  name = "BankError";

  /** @param {ErrorCode} code @param {string} message @param {ErrorOptions} [options] */
  constructor(code, message, options) {
    super(`${code}: ${message}`, options);
    this.code = code;
  }
}

/** @param {unknown} condition @param {ErrorCode} code @param {string} otherwise @returns {asserts condition} */
export function check(condition, code, otherwise) {
  if (!condition) throw new BankError(code, otherwise);
}

/**
 * Runs a library's function, and puts our error in place of its own, which may quote its input.
 * @template T @param {() => T} action @param {ErrorCode} code @param {string} otherwise
 */
export function attempt(action, code, otherwise) {
  try {
    return action();
  } catch {
    throw new BankError(code, otherwise);
  }
}
