// Past incidents: totals, a plot over time, and the cards behind them.

import { call } from "./api.js";
import { span, time } from "./clock.js";
import { byId, counted, draw, el, table } from "./dom.js";

const number = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 1 ? 2 : 1 });
// The API gives hours to two places.
const lasted = (hours) => (hours < 0.02 ? "under a minute" : span(Math.round(hours * 60) * 60).replace(/ 0.$/, ""));
const wide = (headers, rows) => el("div", { class: "wide" }, table(headers, rows));
let shown = "";
let round = 0;

// A report reads every card's history, so it is not refreshed with the rest. `since` is "" if closed.
export function showReport(since) {
  if (since === shown) return;
  shown = since;
  load();
}

async function load() {
  const own = ++round;
  const body = byId("report-body");
  if (!shown) return;
  const again = el("button", { class: "small", click: load }, "Read again");
  draw(body, own, () => el("p", { class: "hint" }, "Reading the cards' histories…"));
  try {
    const report = await call("GET", "report", { query: { since: shown } });
    const age = el("p", { class: "hint" }, "Read ", time(report.until), " ", again);
    if (own === round) draw(body, report, () => [content(report), age]);
  } catch (error) {
    if (own === round) draw(body, error.message, () => el("p", { class: "notice bad" }, error.message, " ", again));
  }
}

function content({ total, open, overTime, periodSeconds, byFault, byModel, byNode, worstCards, wouldHave }) {
  if (!total.incidents) return el("p", {}, "No incident in this time.");
  const cards = worstCards.slice(0, 10).map((card) => [
    el("a", { href: `#${card.name}`, title: card.name, "data-key": card.name }, card.serial || card.name),
    card.node,
    number(card.incidents),
    number(card.gpuHours),
    Object.entries(card.faults).map(([fault, count]) => `${count} ${fault}`).join(", "),
  ]);
  return [
    el("p", {}, `${counted(total.incidents, "incident")}, ${number(open)} still open. `,
      `${number(total.gpuHours)} GPU-hours lost, and ${counted(total.jobs, "job")} hit.`,
      total.hoursToRecover !== null && ` The median time to recover is ${lasted(total.hoursToRecover)}.`),
    wouldHave && enforcing(wouldHave),
    plot(overTime, periodSeconds),
    el("h3", {}, "Worst cards"),
    wide(["Serial number", "Last on", "Incidents", "GPU-hours", "Faults"], cards),
    tallies("By fault", "Fault", byFault),
    tallies("By model", "Model", byModel),
    tallies("Worst nodes", "Node", byNode.slice(0, 10)),
  ];
}

function enforcing({ fenced, gpuHours, evicted, jobsEvicted, blocked }) {
  const budgets = Object.entries(blocked).map(([name, count]) => `${count} by ${name}`).join(", ");
  return el("p", { class: "notice" },
    `Enforcing would have fenced ${counted(fenced, "GPU")} for ${number(gpuHours)} GPU-hours, and evicted `,
    `${counted(jobsEvicted, "job")} from ${counted(evicted, "GPU")}. Blocked: ${budgets || "none"}.`);
}

function plot(periods, seconds) {
  const most = Math.max(...periods.map((period) => period.incidents), 1);
  const bars = periods.map(({ name, incidents, gpuHours }) => {
    const bar = el("i");
    bar.style.height = `${100 * incidents / most}%`;
    return el("span", { title: `From ${name}: ${counted(incidents, "incident")}, ${number(gpuHours)} GPU-hours` }, bar);
  });
  const scale = `Each bar is ${lasted(seconds / 3600)}; the tallest has ${counted(most, "incident")}`;
  return [
    el("h3", {}, "Over time"),
    el("div", { class: "plot", role: "img", "aria-label": scale }, bars),
    el("div", { class: "bar" }, el("small", {}, periods[0].name.slice(0, 10)), el("small", {}, "now")),
    el("small", {}, scale),
  ];
}

const tallies = (title, column, rows) => [
  el("h3", {}, title),
  wide([column, "Incidents", "GPU-hours", "Jobs", "Median time to recover"], rows.map((row) => [
    row.name, number(row.incidents), number(row.gpuHours), number(row.jobs),
    row.hoursToRecover === null ? "" : lasted(row.hoursToRecover),
  ])),
];
