// Approves payments in Chromium, on a phone's screen, with virtual authenticators.
import assert from "node:assert/strict";
import { chromium } from "playwright-core";

const [executablePath, origin, payee, paid, digest, bySm2, signature, rejected, code] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });

/** @type {string[]} */
const problems = [];

/** Signs a person in by a draft's link, on a device of their own. @param {string} subject @param {string} draft */
async function visit(subject, draft) {
  const page = await browser.newPage({ viewport: { width: 360, height: 740 } });
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("dialog", (dialog) => (dialog.type() === "confirm" ? dialog.accept() : problems.push(dialog.message())));
  page.on("request", (request) => request.url().endsWith("/x") && problems.push("the payee's image was fetched"));
  const device = await page.context().newCDPSession(page);
  await device.send("WebAuthn.enable");
  const { authenticatorId } = await device.send("WebAuthn.addVirtualAuthenticator", {
    options: { protocol: "ctap2", transport: "internal", hasUserVerification: true, isUserVerified: true },
  });
  await page.goto(`${origin}/drafts/${draft}`);
  await page.getByRole("link", { name: subject, exact: true }).click();
  /** @type {(selector: string, hasText: string) => Promise<void>} */
  const shows = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
  await shows("#digest", digest);
  const enrol = async () => {
    await page.click("#enrol");
    await page.locator("#enrolment:not([open])").waitFor();
  };
  return { page, shows, enrol, device, authenticatorId };
}

try {
  const maker = await visit("maker", paid);
  assert.equal(await maker.page.textContent("[data-field=payee_name]"), payee);
  assert.equal(await maker.page.locator("img").count(), 0);
  assert.ok(await maker.page.evaluate("document.documentElement.scrollWidth <= 360"), "the page is wider than a phone");
  if (process.env.SCREENSHOTS) await maker.page.screenshot({ path: `${process.env.SCREENSHOTS}/approval.png`, fullPage: true });
  await maker.enrol();

  // What is signed follows what is shown.
  await maker.page.evaluate("document.querySelector('[data-field=amount]').textContent = '1.00'");
  await maker.page.click("#approve");
  await maker.shows("#problem", "revised");
  await maker.page.route("**/api/drafts/*", async (route) => route.fulfill({ body: (await (await route.fetch()).text()).replace("1200.50", "1.00") }), { times: 1 });
  await maker.page.reload();
  await maker.shows("#problem", "does not match the digest");
  assert.ok(await maker.page.isHidden("#approve"));

  await maker.page.reload();
  await maker.device.send("WebAuthn.setResponseOverrideBits", { authenticatorId: maker.authenticatorId, isBadUV: true });
  await maker.page.click("#approve");
  await maker.shows("#problem", "not valid");
  await maker.device.send("WebAuthn.setResponseOverrideBits", { authenticatorId: maker.authenticatorId, isBadUV: false });
  await maker.page.click("#approve");
  await maker.shows("#state", "Waiting for a checker");
  assert.ok(await maker.page.isHidden("#approve"));

  // A sign-in alone adds no second passkey, and the bank's code adds one.
  for (const [typed, works] of [["", false], [` ${code.toLowerCase()}`, true], [code, false]]) {
    const other = await visit("maker", paid);
    await other.page.click("#enrolment summary");
    await other.page.fill("#code", String(typed));
    if (works) await other.enrol();
    else await other.page.click("#enrol").then(() => other.shows("#problem", "enrolment code"));
    await other.page.close();
  }

  const checker = await visit("checker", paid);
  await checker.enrol();
  await checker.page.click("#approve");
  await checker.shows("#state", "已付款 Paid");

  await maker.page.goto(origin);
  await maker.page.click(`#waiting a[href$="${bySm2}"]`);
  await maker.page.click("#sm2 summary");
  await maker.page.fill("#signature", signature);
  await maker.page.click("#approve-sm2");
  await maker.shows("#state", "Waiting for a checker");

  await checker.page.goto(`${origin}/drafts/${rejected}`);
  await checker.page.click("#reject");
  await checker.shows("#state", "Rejected");
  assert.deepEqual(problems, []);
} finally {
  await browser.close();
}
