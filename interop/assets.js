// Looks at the status page's view of the sample assets in Chromium.
import assert from "node:assert/strict";
import { chromium } from "playwright-core";

const [executablePath, admin, password] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
try {
  const page = await browser.newPage({ httpCredentials: { username: "anyone", password } });
  await page.goto(admin);
  const first = await page.locator("#assets tbody tr").first().innerText();
  assert.match(first, /posting-lag\s+active\s+production@2\s+expired \S+\s+apps\/loans\/skills\/late-batch\s+1\s+demo-partner service:demo-agent/);
  await page.fill("#prefix", "platform/");
  await page.press("#prefix", "Enter");
  await page.locator("#assets tbody tr", { hasText: "posting-lag" }).waitFor({ state: "detached" });
  assert.equal(await page.locator("#assets tbody tr").count(), 2);
} finally {
  await browser.close();
}
