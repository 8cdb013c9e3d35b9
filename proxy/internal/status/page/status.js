// Shows status.json. Whatever comes from it becomes a text node, never markup.

/**
 * @typedef {"events" | "signatures" | "calls" | "refusals" | "call_p50" | "call_p99" | "sign_p99" | "ledger_lag"} Measure
 * @typedef {{time: string} & Record<Measure, number | null>} Sample
 * @typedef {{calls: number, errors: number, p50: number | null, p99: number | null}} Traffic
 * @typedef {{path: string, kind: string, encrypts: boolean, traffic: Traffic}} Route
 * @typedef {{upstream: string, failing: boolean, answered?: string, failed?: string, upstream_calls: number, upstream_limit: number}} Upstream
 * @typedef {object} Status
 * @property {string} now
 * @property {string} started
 * @property {string} config_version
 * @property {string} [reloaded]
 * @property {string} [reload_error]
 * @property {{name: string, error?: string}[]} health
 * @property {{name: string, key: string, simulated: boolean, fault?: string, idle: number, busy: number, hung: number}[]} devices
 * @property {(Route & Upstream)[]} routes
 * @property {{app: string, traffic: Traffic}[]} apps
 * @property {number} queued
 * @property {number} recorders
 * @property {number} recorder_limit
 * @property {Sample[]} history
 * @property {Record<string, number>} streams
 * @property {Record<string, string[]>} changed_tools
 * @property {{kind: string, name: string, time: string}[]} expiries
 * @property {{kind: string, id: string, app?: string, at: string, until?: string, reason?: string}[]} revoked
 * @property {number} revocations
 * @property {{name: string, help: string, value: number, urgent: boolean}[]} gauges
 * @property {{time: string, message: string, about: Record<string, string>, request?: string, security: boolean, count: number}[]} alerts
 * @typedef {{id: string, state: string, channels?: string[], due?: string, referrers?: string[], loads: number, loaders?: string[]}} Asset
 * @typedef {Node | string} Content
 * @typedef {(value: number) => string} Format
 */

const refreshInterval = 2000;
const minute = 60_000;
const day = 1440 * minute;

/** @type {Record<string, string>} */
const checkNames = { listener: "Listener", signer: "Signer", store: "Store", pdp: "Policy (PDP)", audit: "Audit log" };

/** @type {Format} */
const count = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
/** @type {Format} */
const whole = new Intl.NumberFormat("en").format;
/** @type {Format} */
const latency = (seconds) => (seconds >= 1 ? `${count(seconds)} s` : `${count(seconds * 1000)} ms`);
/** @type {(value: number | null | undefined, format: Format) => string} */
const orDash = (value, format) => (typeof value === "number" ? format(value) : "–");

/** @type {Format} */
function period(ms) {
  if (ms >= 2 * day) return `${whole(Math.floor(ms / day))} days`;
  if (ms >= 120 * minute) return `${Math.floor(ms / 60 / minute)} hours`;
  return ms >= 2 * minute ? `${Math.floor(ms / minute)} minutes` : `${Math.floor(ms / 1000)} s`;
}

/** @type {(time: string) => string} */
const utc = (time) => `${new Date(time).toISOString().slice(0, 19).replace("T", " ")} UTC`;
/** @type {(id: string) => HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {(node: Element, attributes: Record<string, string | number>, children: Content[]) => Element} */
function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  node.append(...children);
  return node;
}

/** @typedef {(tag: string, attributes: Record<string, string | number>, ...children: Content[]) => Element} Builder */
/** @type {Builder} */
const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
/** @type {Builder} */
const svg = (tag, attributes, ...children) => filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
/** @type {(tone: "good" | "warn" | "bad", text: string) => Element} */
const badge = (tone, text) => html("span", { class: `badge ${tone}` }, text);

/**
 * Leaves alone what has not changed, so that text stays selected.
 * @type {(id: string, headings: string[], rows: Content[][], ifEmpty: string) => void}
 */
function table(id, headings, rows, ifEmpty) {
  const head = html("thead", {}, html("tr", {}, ...headings.map((heading) => html("th", { scope: "col" }, heading))));
  /** @type {(cell: Content, column: number) => Element} A narrow screen has no headings, so a bare number takes its own along. */
  const data = (cell, column) => html("td", typeof cell === "string" && /^[\d,]+$/.test(cell) ? { "data-count": headings[column] } : {}, cell);
  const body = html("tbody", {}, ...rows.map((row) => html("tr", {}, ...row.map(data))));
  const next = rows.length > 0 ? html("table", {}, head, body) : html("p", { class: "dim" }, ifEmpty);
  if (!next.isEqualNode(byId(id).firstChild)) byId(id).replaceChildren(next);
}

/** @type {(value: number) => number} */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

/** @type {(id: string, status: Status, format: Format, lines: [Measure, string][]) => void} */
function chart(id, { history, now }, format, lines) {
  const [left, right, top, bottom] = [54, byId(id).clientWidth - 4, 12, 118];
  const end = Date.parse(history.at(-1)?.time ?? now);
  const span = history.length > 0 && end - Date.parse(history[0].time) > minute ? 5 * minute : minute;
  const most = roundUp(Math.max(format === latency ? 0.001 : 1, ...lines.flatMap(([measure]) => history.map((s) => s[measure] ?? 0))));
  /** @type {(ago: number) => number} */
  const x = (ago) => right - ((right - left) * ago) / span;
  /** @type {(value: number) => number} */
  const y = (value) => bottom - ((bottom - top) * value) / most;

  const picture = svg("svg", { role: "img", "aria-label": `${lines.map(([, name]) => name).join(" and ")}, over the last ${period(span)}` });
  for (const value of [0, most / 2, most]) {
    picture.append(svg("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
      svg("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, format(value)));
  }
  picture.append(svg("text", { x: left, y: bottom + 17 }, `${period(span)} ago`), svg("text", { x: right, y: bottom + 17, "text-anchor": "end" }, "now"));
  const legend = html("div", { class: "legend" });
  lines.forEach(([measure, name], i) => {
    const colour = i === 0 ? "first" : "second";
    const steps = history.map((sample, at) => {
      const value = sample[measure];
      if (value === null) return "";
      const point = `${x(end - Date.parse(sample.time)).toFixed(1)} ${y(value).toFixed(1)}`;
      return typeof history[at - 1]?.[measure] === "number" ? `L${point}` : `M${point}h0`; // a lone sample is a dot
    });
    picture.append(svg("path", { class: colour, d: steps.join("") }));
    legend.append(html("span", { class: colour }, `${name} `, html("b", {}, orDash(history.at(-1)?.[measure], format))));
  });
  byId(id).replaceChildren(legend, picture);
}

/** @type {(tone: "good" | "warn" | "bad", text: string) => void} */
function showVerdict(tone, text) {
  byId("verdict").className = `badge ${tone}`;
  if (byId("verdict").textContent !== text) byId("verdict").textContent = text;
  document.title = `${text} · Qifeng`;
}

/** @type {(status: Status) => void} */
function showSummary(status) {
  const troubled = status.reload_error || status.devices.some((d) => d.fault) || status.routes.some((r) => r.failing) ||
    Object.values(status.changed_tools).flat().length > 0;
  if (status.health.some((check) => check.error)) showVerdict("bad", "Not ready");
  else if (troubled) showVerdict("warn", "Ready, needs attention");
  else showVerdict("good", "Ready");

  const reloaded = status.reloaded && !status.reload_error ? `, reloaded ${utc(status.reloaded)}` : "";
  byId("about").textContent = `Up ${period(Date.parse(status.now) - Date.parse(status.started))} · config ${status.config_version}${reloaded}`;
  byId("reload").hidden = !status.reload_error;
  byId("reload").textContent = status.reloaded ? `The reload at ${utc(status.reloaded)} was refused, and the old config stays in force.\n${status.reload_error}` : "";

  const latest = status.history.at(-1);
  const figures = [
    ["Open streams", whole(Object.values(status.streams).reduce((sum, n) => sum + n, 0)), ""],
    ["Events", orDash(latest?.events, count), " / s"],
    ["Calls", orDash(latest?.calls, count), " / s"],
    ["Seals waiting", whole(status.queued), ""],
    ["Recorders", whole(status.recorders), ` of ${whole(status.recorder_limit)}`],
    ["Ledger lag", orDash(latest?.ledger_lag, latency), ""],
  ];
  byId("figures").replaceChildren(...figures.map(([name, value, unit]) => html("div", {}, html("dt", {}, name), html("dd", {}, value, html("small", {}, unit)))));
}

/** @type {(status: Status) => void} */
function showCharts(status) {
  chart("chart-events", status, count, [["events", "Events"], ["signatures", "Signatures"]]);
  chart("chart-calls", status, count, [["calls", "Calls"], ["refusals", "Refusals"]]);
  chart("chart-latency", status, latency, [["call_p50", "Median"], ["call_p99", "99th percentile"]]);
  chart("chart-dependencies", status, latency, [["sign_p99", "Signing, 99th percentile"], ["ledger_lag", "Durable write"]]);
}

/** @type {(error: string | undefined, good: string, bad: string) => Element} */
const condition = (error, good, bad) => (error ? html("span", {}, badge("bad", bad), ` ${error}`) : badge("good", good));

/** @type {(ms: number) => Element} */
const timeLeft = (ms) => (ms <= 0 ? badge("bad", "expired") : badge(ms < 30 * day ? "warn" : "good", period(ms)));

const trafficHeadings = ["Calls", "Errors", "Median", "99th percentile"];
/** @type {(traffic: Traffic) => Content[]} */
const trafficCells = ({ calls, errors, p50, p99 }) => [whole(calls), whole(errors), orDash(p50, latency), orDash(p99, latency)];

/** @type {(upstream: Upstream) => Element} */
function upstreamState({ failing, answered }) {
  if (failing) return badge("bad", "failing");
  return answered ? badge("good", "answering") : html("span", { class: "dim" }, "not called yet");
}

/** @type {(status: Status) => void} */
function showTraffic({ routes, apps }) {
  table("routes", ["Route", "Kind", "Answers", ...trafficHeadings],
    routes.map((r) => [html("code", {}, r.path), r.kind, r.encrypts ? "encrypted" : "plaintext", ...trafficCells(r.traffic)]), "The config has no route.");
  table("upstreams", ["Route", "Upstream", "State", "Under way", "Last failure"], routes.map((r) => [
    html("code", {}, r.path),
    html("code", {}, r.upstream),
    upstreamState(r),
    `${whole(r.upstream_calls)} of ${whole(r.upstream_limit)}`,
    r.failed ? html("time", {}, utc(r.failed)) : "–",
  ]), "The config has no route.");
  table("apps", ["App", ...trafficHeadings], apps.map((a) => [a.app, ...trafficCells(a.traffic)]), "No app has called.");
}

/** @type {(status: Status) => void} */
function showTables(status) {
  table("health", ["Check", "State"], status.health.map((c) => [checkNames[c.name] ?? c.name, condition(c.error, "ok", "failing")]), "");
  table("devices", ["Device", "Key", "Busy", "Idle", "Hung", "State"],
    status.devices.map((d) => [html("span", {}, html("b", {}, d.name), html("small", {}, d.simulated ? " simulated" : "")),
      html("code", { title: d.key }, d.key.slice(0, 8)), whole(d.busy), whole(d.idle), whole(d.hung), condition(d.fault, "up", "out")]),
    "None: the key is in software.");

  const streams = Object.entries(status.streams).filter(([, n]) => n > 0).sort(([a, m], [b, n]) => n - m || a.localeCompare(b));
  table("streams", ["App", "Streams", ""], streams.map(([app, n]) => [app, whole(n), html("meter", { value: n, max: streams[0][1] })]), "No stream is open.");

  const tools = Object.keys(status.changed_tools).sort().flatMap((route) => status.changed_tools[route].map((tool) => [html("code", { class: "bad" }, tool), route]));
  table("tools", ["Tool", "Route"], tools, "No pinned tool has changed.");

  table("gauges", ["What", "Now"], status.gauges.map((g) => [
    html("span", {}, g.help),
    g.urgent ? badge("bad", whole(g.value)) : whole(g.value),
  ]), "No service is configured.");

  byId("revocations").textContent = status.revocations > status.revoked.length ? `the latest ${status.revoked.length} of ${whole(status.revocations)}` : "latest first";
  table("revoked", ["What", "For", "Since", "Until", "Reason"], status.revoked.map((r) => [
    html("span", {}, `${r.kind} `, html("code", {}, r.id)),
    r.kind === "app" ? "" : (r.app ?? "every app"),
    html("time", {}, utc(r.at)),
    r.until ? html("time", {}, utc(r.until)) : "until lifted",
    html("span", {}, r.reason ?? ""),
  ]), "Nothing is revoked.");

  table("alerts", ["Latest", "Kind", "What", "Times", "Request"], status.alerts.map((a) => [
    html("time", {}, utc(a.time)),
    a.security ? badge("bad", "security") : badge("warn", "error"),
    html("span", {}, `${a.message.replace(/^ALERT: /, "")} `, html("code", { class: "dim" }, Object.entries(a.about).map((pair) => pair.join("=")).sort().join(" "))),
    whole(a.count),
    html("code", { title: a.request ?? "" }, a.request?.slice(0, 16) ?? ""),
  ]), "None since the start.");

  table("expiries", ["What", "Kind", "Expires", "Left"],
    status.expiries.map((e) => [e.name, e.kind.replaceAll("_", " "), html("time", {}, utc(e.time)), timeLeft(Date.parse(e.time) - Date.parse(status.now))]),
    "Nothing in the config has an end.");
}

/** @type {Status | undefined} */
let shown;

const prefix = /** @type {HTMLInputElement} */ (byId("prefix"));
let assetsAsked = 0;

/** It asks the database, and so less often. */
async function showAssets() {
  assetsAsked = Date.now();
  const response = await fetch(new URL(`assets.json?prefix=${encodeURIComponent(prefix.value)}`, location.origin + location.pathname)).catch(() => undefined);
  /** @type {Asset[]} */
  const assets = response?.ok ? await response.json() : [];
  const list = (/** @type {string[] | undefined} */ names) => html("span", {}, names?.join(", ") ?? "–");
  byId("registry").hidden = false;
  table("assets", ["Asset", "State", "Channels", "Due", "Referred to by", "Loads", "Last loaded by"], assets.map((a) => [
    a.id, a.state, list(a.channels), a.due ? badge("bad", a.due) : "–", list(a.referrers), whole(a.loads), list(a.loaders),
  ]), response?.ok ? "There is none." : "The registry does not answer.");
}

async function refresh() {
  let problem = "";
  try {
    // fetch refuses a relative URL on a page whose own has a password.
    const response = await fetch(new URL("status.json", location.origin + location.pathname), { signal: AbortSignal.timeout(5000) });
    if (response.ok) shown = await response.json();
    else problem = `The gateway answers with status ${response.status}.`;
  } catch {
    problem = "The gateway does not answer.";
  }
  setTimeout(refresh, refreshInterval);
  document.body.classList.toggle("stale", problem !== "");
  byId("stale").hidden = !problem;
  if (problem) {
    showVerdict("bad", "Unreachable");
    byId("stale").textContent = shown ? `${problem} What follows is from ${utc(shown.now)}.` : problem;
  } else if (shown) {
    showSummary(shown);
    showCharts(shown);
    showTraffic(shown);
    showTables(shown);
    if (shown.gauges.some((g) => g.name.startsWith("qifeng_assets")) && Date.now() - assetsAsked > 15_000) showAssets();
  }
}

prefix.addEventListener("change", showAssets);
addEventListener("resize", () => shown && showCharts(shown));
refresh();
