export interface PublicKey {
  readonly id: string;
  verify(message: Uint8Array, signature: Uint8Array): boolean;
}

/** Implement this to sign in a device: SM2 with the default user ID, as 64 bytes of r and s. */
export interface SigningKey {
  readonly id: string;
  sign(message: Uint8Array): Uint8Array | Promise<Uint8Array>;
}

export interface DecryptionKey {
  readonly id: string;
  /** Opens 0x04, C1, C3, C2, or throws. */
  decrypt(ciphertext: Uint8Array): Uint8Array;
}

/** Reads a file's content: SPKI or a certificate as PEM, DER or bare base64, or X and Y in hex. */
export function readPublicKey(content: string | Uint8Array): PublicKey;

/** Reads a file's content: PKCS#8, encrypted or not, or SEC1, as PEM, DER or bare base64, or 64 hex digits. */
export function readPrivateKey(content: string | Uint8Array, password?: string): SigningKey & DecryptionKey;

export interface Options {
  /** The bank's URL, without a path: https, unless it is on loopback. Requests to any other origin are refused. */
  gateway: string | URL;
  appId: string;
  signingKey: SigningKey;
  /** During a rotation, list both keys. */
  decryptionKey?: DecryptionKey | DecryptionKey[];
  /** Only what one of these sealed is returned. Both ends of a period are included. */
  bankKeys: { key: PublicKey; notBefore?: Date; notAfter?: Date }[];
  /** Refuse plaintext in answers below status 400. */
  requireEncryption?: boolean;
  /** Request headers to sign, besides those that the profile always signs. The gateway forwards no others. */
  signHeaders?: string[];
  /** Told the cursor of each A2A task event as it is passed on, and of each withheld one. */
  onCursor?: (taskId: string, cursor: string) => void;
  /** For mutual TLS, or a CA of the bank's own: the content of PEM files. */
  tls?: { ca?: string | Buffer; cert?: string | Buffer; key?: string | Buffer; passphrase?: string; servername?: string };
  /** Carries the signed requests, in place of `tls`. It must not retry them. */
  fetch?: typeof fetch;
}

export interface StreamEvent {
  data: string;
  /** The upstream's type, unless that is `message`. */
  event?: string;
  /** A task event's cursor, or on a plain route the upstream's ID. Send it as `Last-Event-ID` to resume. */
  id?: string;
  /** The task's history may have a gap before this event, which holds the whole task. */
  resync?: true;
}

export interface Client {
  /** Signs a request, and gives the verified answer in the native protocol. */
  fetch: typeof fetch;
  /** Like `fetch`, for a stream. It ends without throwing only if the bank sealed it as `complete`. */
  events(input: string | URL | Request, init?: RequestInit): AsyncGenerator<StreamEvent, void>;
}

export function createClient(options: Options): Client;

/** Checks a formal artifact's content, whole or in pieces, against its seal. Compare the result with the task and the artifact that you expect. */
export function verifyArtifact(
  seal: string, content: Uint8Array | AsyncIterable<Uint8Array>, bankKeys: Options["bankKeys"],
): Promise<{ taskId: string; artifactId: string; version: number }>;

export type ErrorCode =
  // Nothing was sent.
  | "bad_key" | "malformed_request"
  // The outcome is unknown.
  | "gateway_unreachable" | "unsealed" | "truncated"
  // A check failed.
  | "malformed" | "unsupported" | "too_large" | "wrong_request" | "broken_chain" | "untrusted_key" | "bad_seal"
  | "task_order" | "decryption" | "plaintext"
  // The bank sealed this reason for ending a stream early.
  | "upstream_error" | "denied" | "expired" | "limit" | "unavailable"
  // `events` got a whole response, which is in `cause`.
  | "not_a_stream";

/** Its message starts with its code, and holds no payload, token or key. */
export class BankError extends Error {
  constructor(code: ErrorCode, message: string, options?: ErrorOptions);
  readonly code: ErrorCode;
}
