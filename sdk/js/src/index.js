import { verifyArtifact } from "./artifact.js";
import { createClient } from "./client.js";
import { BankError } from "./error.js";
import { readPrivateKey, readPublicKey } from "./keys.js";

export { BankError, createClient, readPrivateKey, readPublicKey, verifyArtifact };

/** @satisfies {typeof import("./api.js")} */ ({ BankError, createClient, readPrivateKey, readPublicKey, verifyArtifact });
