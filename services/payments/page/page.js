// The approval page. All that an agent wrote goes in as text, and what a person signs is computed from that text.
import { sm3 } from "./sm3.js";

/**
 * @typedef {Record<string, string | number>} Intent
 * @typedef {{subject: string, passkeys: string[], needs_code: boolean, waiting: Intent[]}} Desk
 * @typedef {{intent: Intent, intent_digest: string, state: string, drafted_by: string, approved_by: string[], checkers: number, role: string, has_sm2_key: boolean}} Draft
 */

/** @type {Record<string, string>} */
const STATES = {
  AWAITING_MAKER: "待经办人批准 Waiting for the maker",
  AWAITING_CHECKER: "待复核人批准 Waiting for a checker",
  SUBMITTING: "正在提交 Being submitted",
  PENDING_RECONCILIATION: "结果未知，正在对账，请勿重复付款 The outcome is not known yet. Do not pay again.",
  TX_SUCCESS: "已付款 Paid",
  TX_REJECTED: "银行已拒绝，未付款 Refused by the bank, and not paid",
  TX_ABORTED: "已终止，未付款 Aborted, and not paid",
  REJECTED: "已被拒绝 Rejected",
  EXPIRED: "已过期 Expired",
  WITHDRAWN: "已撤回 Withdrawn",
};

const byId = (/** @type {string} */ id) => /** @type {HTMLInputElement} */ (document.getElementById(id));
const fields = () => [.../** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("[data-field]"))];
const utf8 = (/** @type {string} */ text) => new TextEncoder().encode(text);
const decode = (/** @type {string} */ text) => Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (c) => c.charCodeAt(0));
const encode = (/** @type {ArrayBuffer} */ bytes) => btoa(String.fromCharCode(...new Uint8Array(bytes))).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");

const draftPath = location.pathname.startsWith("/drafts/") ? location.pathname : "";
/** @type {Desk} */
let desk;
let role = "";

/** @param {string} path @param {object} [body] */
async function ask(path, body) {
  const response = await fetch(`/api${path}`, body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
  if (response.status === 401) location.reload(); // which signs in again
  const answer = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

/** The digest of the intent as the page shows it. For these members, sorted JSON is RFC 8785. */
function shownDigest() {
  const shown = Object.fromEntries(fields().map(({ dataset, textContent }) => [dataset.field, dataset.field === "version" ? Number(textContent) : textContent]));
  return sm3(utf8(`BANK-INTENT-v1\n${JSON.stringify(shown, Object.keys(shown).sort())}`));
}

const challenge = () => `BANK-APPROVAL-v1\n${role}\n${shownDigest()}`;

/** A draft that waits is never redrawn by itself, so that it cannot change under its reader's eyes. @param {Draft} draft */
function showDraft(draft) {
  for (const field of fields()) field.textContent = String(draft.intent[field.dataset.field ?? ""]);
  const agrees = shownDigest() === draft.intent_digest;
  role = agrees ? draft.role : "";
  byId("state").textContent = STATES[draft.state];
  byId("grouped").textContent = String(draft.intent.amount).replace(/^\d+/, (whole) => BigInt(whole).toLocaleString("en"));
  byId("drafted-by").textContent = draft.drafted_by;
  byId("approved-by").textContent = `${draft.approved_by.join(", ")} (${draft.approved_by.length} / ${draft.checkers + 1})`;
  byId("digest").textContent = shownDigest();
  byId("challenge").textContent = challenge();
  byId("actions").hidden = !draft.state.startsWith("AWAITING");
  byId("approve").hidden = !role;
  byId("approve").disabled = desk.passkeys.length === 0;
  byId("sm2").hidden = !role || !draft.has_sm2_key;
  byId("draft").hidden = false;
  if (!agrees) throw new Error("本页内容与摘要不符，请勿批准。What this page shows does not match the digest. Do not approve it.");
  if (["SUBMITTING", "PENDING_RECONCILIATION"].includes(draft.state)) setTimeout(() => attempt(async () => showDraft(await ask(draftPath))), 1000);
}

async function showDesk() {
  desk = await ask("/desk");
  byId("subject").textContent = desk.subject;
  byId("code-label").hidden = !desk.needs_code;
  byId("enrolment").hidden = false;
  byId("enrolment").toggleAttribute("open", desk.passkeys.length === 0);
  byId("approve").disabled = desk.passkeys.length === 0;
  byId("desk").hidden = draftPath !== "";
  byId("nothing").hidden = desk.waiting.length > 0;
  byId("waiting").replaceChildren(...desk.waiting.map((intent) => {
    const [item, link, payee] = [document.createElement("li"), document.createElement("a"), document.createElement("bdi")];
    link.href = `/drafts/${intent.draft_id}`;
    payee.textContent = String(intent.payee_name);
    link.append(`${intent.amount} ${intent.currency} → `, payee);
    item.append(link);
    return item;
  }));
}

/** @param {Credential | null} answer @param {string[]} members */
function described(answer, members) {
  const { id, type, response } = /** @type {any} */ (answer);
  return { id, rawId: id, type, response: Object.fromEntries(members.map((name) => [name, encode(response[name])])) };
}

/** @param {string} verb @param {object} [signed] */
const decide = async (verb, signed) => showDraft(await ask(`${draftPath}/${verb}`, { intent_digest: shownDigest(), role, ...signed }));

/** @type {Record<string, () => Promise<unknown>>} */
const actions = {
  async approve() {
    const allowCredentials = desk.passkeys.map((id) => ({ type: /** @type {const} */ ("public-key"), id: decode(id) }));
    const answer = await navigator.credentials.get({ publicKey: { challenge: utf8(challenge()), allowCredentials, userVerification: "required" } });
    await decide("approve", { assertion: described(answer, ["clientDataJSON", "authenticatorData", "signature"]) });
  },
  "approve-sm2": () => decide("approve", { sm2_signature: byId("signature").value.replace(/\s/g, "") }),
  reject: async () => confirm("拒绝后不可恢复。A rejection is final.") && decide("reject"),
  async enrol() {
    const code = byId("code").value;
    const { options, slip } = await ask("/passkeys/begin", { code });
    const excludeCredentials = desk.passkeys.map((id) => ({ type: "public-key", id: decode(id) }));
    const publicKey = { ...options, challenge: decode(options.challenge), user: { ...options.user, id: decode(options.user.id) }, excludeCredentials };
    await ask("/passkeys/finish", { code, slip, credential: described(await navigator.credentials.create({ publicKey }), ["clientDataJSON", "attestationObject"]) });
    await showDesk();
  },
  async "sign-out"() {
    await ask("/sign-out", {});
    location.reload();
  },
};

/** @param {() => Promise<unknown>} action */
async function attempt(action) {
  byId("problem").hidden = true;
  try {
    await action();
  } catch (error) {
    byId("problem").textContent = `未能完成 Not done: ${/** @type {Error} */ (error).message}`;
    byId("problem").hidden = false;
    byId("problem").scrollIntoView();
  }
}

for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", () => attempt(action));
attempt(async () => {
  await showDesk();
  if (draftPath) showDraft(await ask(draftPath));
});
