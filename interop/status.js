// Watches a gateway's status page in Chromium: in health, in trouble, and once the gateway has stopped.
import assert from "node:assert/strict";
import { chromium } from "playwright-core";

const [executablePath, admin, password, adapter, trouble, gatewayPid] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
const page = await browser.newPage({ httpCredentials: { username: "anyone", password }, viewport: { width: 1280, height: 900 } });

/** @type {string[]} */
const problems = [];
page.on("pageerror", (error) => problems.push(error.message));
page.on("console", (message) => message.type() === "error" && problems.push(message.text()));
page.on("request", (request) => (request.url().startsWith(admin) && request.method() === "GET") || problems.push(`asked for ${request.url()}`));

/** @type {(selector: string, hasText: string | RegExp) => Promise<void>} */
const shows = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
/** @type {(name: string) => Promise<unknown>} */
const photograph = async (name) => process.env.SCREENSHOTS && page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png`, fullPage: true });

const traffic = new AbortController();
/** @type {(path: string) => Promise<unknown>} */
const call = (path) => fetch(adapter + path, { signal: traffic.signal }).then((response) => response.arrayBuffer()).catch(() => {});
const caller = setInterval(() => call("/http/whole"), 200);
try {
  for (let i = 0; i < 3; i++) call("/http/ticks");
  await page.goto(admin);
  await shows("#verdict", /^Ready$/);
  await shows("#streams tr", /^demo-partner3$/);
  await shows("#devices tr", /^hsm-2 simulated.*up$/);
  await shows("#expiries tr", /demo-agent.*signing key.*1[012] days/);
  await shows("#revoked", "Nothing is revoked");
  await shows("#tools", "No pinned tool has changed");
  await shows("#chart-events", /Events [1-9]/);
  await shows("#chart-latency", /Median [\d.]+ m?s/);
  await shows("#routes tr", /^\/http\/httpplaintext[1-9]\d*0[\d.]+ m?s[\d.]+ m?s$/);
  await shows("#upstreams tr", /^\/http\/http:\/\/127\.0\.0\.1:\d+\/http\/answering[3-9] of /);
  await shows("#upstreams tr", /^\/downhttp:\/\/127\.0\.0\.1:\d+\/downnot called yet/);
  await shows("#apps tr", /^demo-partner[1-9]/);
  assert.doesNotMatch(await page.content(), /hunter2/);
  await photograph("healthy");

  assert.ok((await fetch(trouble)).ok);
  await call("/down");
  await shows("#verdict", "needs attention");
  await shows("#upstreams tr", /^\/down.*failing0 of .* UTC$/);
  await shows("#routes tr", /^\/downhttpplaintext11/);
  await shows("#devices tr", /^hsm-2.*out /);
  await shows("#revoked tr", /subject <img src=x>every app.*until liftedphished/);
  await shows("#tools tr", /^balance\/mcp$/);
  await shows("#alerts tr", /security.*a tool has changed.*tool=balance/);
  await shows("#alerts tr", /the device is out.*hsm-2/);
  await shows("#reload", "<img src=x>");
  assert.equal(await page.locator("img, form, button, input:not(#prefix)").count(), 0);
  await page.locator("#chart-events path.first[d*=L]").waitFor({ state: "attached" });
  await page.emulateMedia({ colorScheme: "dark" });
  await photograph("trouble");
  await page.setViewportSize({ width: 390, height: 800 });
  assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 390);
  await photograph("narrow");
  assert.deepEqual(problems, []);

  process.kill(Number(gatewayPid));
  await shows("#verdict", "Unreachable");
  await shows("#stale", "What follows is from");
} finally {
  clearInterval(caller);
  traffic.abort();
  await browser.close();
}
