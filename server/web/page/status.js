// Polls status.json and shows it. Keys and names are users' text, so they only ever become text nodes.

import { compact, drawChart, spans, tones } from "./chart.js";

const pollMs = 1000;
const timeoutMs = 5000;
// A policy's rates are taken over this long.
const policyWindowMs = 10_000;
const fallbacks = { local: "keeps to its share of each limit", allow: "allows every call", deny: "denies every call" };
const modes = ["enforce", "shadow", "off"];

const byId = (id) => document.getElementById(id);
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const whole = new Intl.NumberFormat("en").format;
const percent = new Intl.NumberFormat("en", { style: "percent", maximumSignificantDigits: 2 }).format;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

const cell = (...children) => element("td", "", ...children);
const numberCell = (text) => element("td", "number", text);
const muted = (text) => element("span", "muted", text);

// put leaves a node alone while text in it is selected, so that a key can be copied.
function put(id, ...children) {
  const selection = getSelection();
  if (selection.isCollapsed || !byId(id).contains(selection.anchorNode)) byId(id).replaceChildren(...children);
}

function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  const value = n / 1024 ** power;
  return `${+value.toFixed(value < 100 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

function duration(ms) {
  const [size, unit] = [[86_400_000, "d"], [3_600_000, "h"], [60_000, "min"], [1000, "s"]].find(([size]) => ms >= size) ?? [1, "ms"];
  return `${Math.floor(ms / size)} ${unit}`;
}

// The readings since the page was opened, oldest first: {at, decisions, policies}.
let readings = [];

function record(status) {
  const at = status.uptime_ms;
  const last = readings.at(-1);
  const restarted = last && (at <= last.at || sum(status.decisions) < sum(last.decisions));
  readings = restarted ? [] : readings.filter((reading) => at - reading.at <= 1000 * spans.at(-1));
  readings.push({ at, decisions: status.decisions, policies: new Map(status.policies.map((p) => [p.name, p.decisions])) });
}

const ratesBetween = (before, after, ms) => after.map((count, i) => (Math.max(0, count - before[i]) * 1000) / ms);

function showRates() {
  const points = readings.slice(1).map((reading, i) => ({
    age: (readings.at(-1).at - reading.at) / 1000,
    rates: ratesBetween(readings[i].decisions, reading.decisions, reading.at - readings[i].at),
  }));
  tones.forEach((tone, i) => put(`rate-${tone}`, points.length ? compact(points.at(-1).rates[i]) : "–"));
  drawChart(byId("chart"), points);
}

function denialRate(mode, [allowed, denied, shadowDenied]) {
  if (mode === "off") return [muted("not checked")];
  const calls = allowed + denied + shadowDenied;
  if (calls === 0) return [muted("no calls")];
  const share = (mode === "shadow" ? shadowDenied : denied) / calls;
  const fill = element("span", mode === "shadow" ? "shadow" : "denied");
  fill.style.width = `${100 * share}%`;
  return [element("span", "bar", fill), percent(share), muted(mode === "shadow" ? " if enforced" : "")];
}

function policyRow(policy, status) {
  const mode = modes[Math.max(modes.indexOf(policy.mode), modes.indexOf(status.mode))];
  const since = readings.find((reading) => status.uptime_ms - reading.at <= policyWindowMs && reading.policies.has(policy.name));
  const elapsed = status.uptime_ms - since.at;
  const rates = elapsed > 0 && ratesBetween(since.policies.get(policy.name), policy.decisions, elapsed);
  const [, denied, shadowDenied] = policy.decisions;
  const totals = [`${compact(sum(policy.decisions))} calls`, denied && `${compact(denied)} denied`, shadowDenied && `${compact(shadowDenied)} shadow-denied`];
  const overrides = policy.overrides ? `${whole(policy.overrides)} ${policy.overrides === 1 ? "override" : "overrides"}` : "";
  return element("tr", "",
    element("td", "name", policy.name),
    cell(element("span", `pill ${mode}`, mode)),
    cell(...policy.limits.map((limit) => element("code", "", limit)), muted(overrides)),
    numberCell(rates ? compact(sum(rates)) : "–"),
    cell(...(rates ? denialRate(mode, rates) : ["–"])),
    numberCell(muted(totals.filter(Boolean).join(" · "))),
  );
}

function deniedRow(entry) {
  return element("tr", "",
    cell(element("code", "name", entry.key), muted(entry.db ? `database ${entry.db}` : "")),
    cell(entry.policy || muted("none")),
    cell(element("code", "", entry.limit)),
    cell(entry.shadow ? element("span", "pill shadow", "would be denied") : element("span", "pill denied", "denied")),
    numberCell(whole(entry.count)),
    numberCell(muted(entry.idle_ms < 2000 ? "now" : `${duration(entry.idle_ms)} ago`)),
  );
}

function nodeRow(node) {
  const tone = { up: "allowed", down: "denied" }[node.state] ?? "shadow";
  return element("tr", "", cell(element("code", "name", node.address)), cell(element("span", `pill ${tone}`, node.state)), cell(node.detail));
}

function showWelcome(status) {
  byId("welcome").hidden = sum(status.decisions) > 0 || status.role === "edge";
  const host = location.hostname.replace(/^\[|\]$/g, "");
  const tls = location.protocol === "https:" ? " --tls" : "";
  const [ask, header] = status.needs_password ? [" --askpass", ` -H "X-Limitd-Password: $LIMITD_PASSWORD"`] : ["", ""];
  put("first-command", `redis-cli -h ${host} -p ${status.resp_port}${tls}${ask} -r 8 THROTTLE user:42 5 1/s`);
  put("first-request", `curl -i ${address("v1/check")}${header} -d '{"key":"user:42","limit":"THROTTLE 5 1/s"}'`);
}

function showSnapshot(snapshot) {
  put("snapshot", snapshot ? duration(snapshot.age_ms) : "–");
  put("snapshot-note", snapshot ? `the last took ${duration(snapshot.duration_ms)}` : "memory only: no --data-dir");
}

function showState(tone, state, notices) {
  byId("state").className = `pill ${tone}`;
  if (byId("state").textContent !== state) put("state", state);
  put("notices", ...notices.filter(Boolean).map(([tone, text]) => element("p", `notice ${tone}`, text)));
  document.querySelector("main").classList.toggle("stale", state === "offline");
}

function show(status) {
  const memoryShare = status.memory_used / status.memory_max;
  showState(status.ready ? "allowed" : "shadow", status.ready ? "live" : { replica: "replica", cluster: "out of touch" }[status.role] ?? "loading", [
    status.mode !== "enforce" && ["shadow", `The whole server is in ${status.mode} mode, so nobody is denied. CONFIG SET mode enforce ends that.`],
    status.role === "edge" && status.nodes[0].state !== "up" && ["denied", `This edge goes without its upstream, and ${fallbacks[status.upstream_down]}. ${status.upstream_error ?? ""}`],
    status.role !== "edge" && memoryShare >= 0.8 && ["denied", `Memory is at ${percent(memoryShare)} of its cap. At 90%, new keys are refused or old ones evicted.`],
    status.snapshot?.error && ["denied", `Snapshots are failing: ${status.snapshot.error}`],
  ]);
  put("about", `${status.version} · up ${duration(status.uptime_ms)}`);
  showWelcome(status);
  showRates();
  put("memory", bytes(status.memory_used), muted(`of ${bytes(status.memory_max)}`));
  byId("memory-meter").value = memoryShare;
  put("keys", whole(status.keys));
  put("connections", whole(status.connections));
  showSnapshot(status.snapshot);
  put("nodes", ...status.nodes.map(nodeRow));
  byId("nodes-card").hidden = status.nodes.length === 0;

  const cut = status.policy_count > status.policies.length ? `the ${status.policies.length} busiest of ${whole(status.policy_count)}; ` : "";
  put("policies-note", `${cut}rates over the last ${duration(policyWindowMs)}`);
  put("policies", ...status.policies.map((policy) => policyRow(policy, status)));
  byId("no-policies").hidden = status.policies.length > 0;
  put("denied", ...status.denied.map(deniedRow));
  byId("no-denied").hidden = status.denied.length > 0;
}

// address leaves out a password in the page's own address, which fetch would refuse.
const address = (path) => new URL(path, location.origin + location.pathname);

async function poll() {
  try {
    const response = await fetch(address("status.json"), { signal: AbortSignal.timeout(timeoutMs) });
    if (!response.ok) throw new Error(`status ${response.status}`);
    const status = await response.json();
    record(status);
    show(status);
  } catch (error) {
    showState("denied", "offline", [["denied", `limitd does not answer (${error.message}). These are the last figures that it gave.`]]);
  }
  setTimeout(poll, pollMs);
}

addEventListener("resize", showRates);
poll();
