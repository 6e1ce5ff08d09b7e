// Past incidents: totals, a plot over time, and the cards behind them.

import { call } from "./api.js";
import { byId, counted, draw, el, table } from "./dom.js";

const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 1 });
let round = 0;

async function load() {
  const own = ++round;
  const body = byId("report-body");
  if (!byId("report").open) return;
  draw(body, own, () => el("p", {}, "Reading the cards' histories…"));
  try {
    const report = await call("GET", "report", { query: { since: byId("report-since").value } });
    if (own === round) draw(body, report, () => content(report));
  } catch (error) {
    if (own === round) draw(body, error.message, () => el("p", { class: "notice bad" }, error.message));
  }
}

function content({ total, open, overTime, byFault, byModel, byNode, worstCards, wouldHave }) {
  if (!total.incidents) return el("p", {}, "No incident in this time.");
  const cards = worstCards.slice(0, 10).map((card) => [
    el("a", { href: `#${card.name}` }, card.name),
    card.serial,
    card.node,
    Object.entries(card.faults).map(([fault, count]) => `${count} ${fault}`).join(", "),
  ]);
  return [
    el("p", {}, `${counted(total.incidents, "incident")}, ${open} still open. `,
      `${number(total.gpuHours)} GPU-hours lost, and ${counted(total.jobs, "job")} hit.`),
    wouldHave && enforcing(wouldHave),
    plot(overTime),
    el("h3", {}, "Worst cards"),
    table(["UUID", "Serial", "Node", "Faults"], cards),
    tallies("Fault", byFault), tallies("Model", byModel), tallies("Node", byNode.slice(0, 10)),
  ];
}

function enforcing({ fenced, gpuHours, evicted, jobsEvicted, blocked }) {
  const budgets = Object.entries(blocked).map(([name, count]) => `${count} by ${name}`).join(", ");
  return el("p", { class: "notice" },
    `Enforcing would have fenced ${counted(fenced, "GPU")} for ${number(gpuHours)} GPU-hours, and evicted `,
    `${counted(jobsEvicted, "job")} from ${counted(evicted, "GPU")}. Blocked: ${budgets || "none"}.`);
}

function plot(periods) {
  const most = Math.max(...periods.map((period) => period.incidents), 1);
  const bars = periods.map(({ name, incidents, gpuHours }) => {
    const bar = el("i");
    bar.style.height = `${100 * incidents / most}%`;
    return el("span", { title: `From ${name}: ${counted(incidents, "incident")}, ${number(gpuHours)} GPU-hours` }, bar);
  });
  const title = `Incidents over time; the tallest bar is ${most}`;
  return [
    el("h3", {}, title),
    el("div", { class: "plot", role: "img", "aria-label": title }, bars),
    el("div", { class: "bar" }, el("small", {}, periods[0].name.slice(0, 10)), el("small", {}, "now")),
  ];
}

const tallies = (title, rows) => [
  el("h3", {}, `By ${title}`),
  table([title, "Incidents", "GPU-hours", "Jobs", "Hours to recover"], rows.map((row) => [
    row.name, number(row.incidents), number(row.gpuHours), number(row.jobs),
    row.hoursToRecover === null ? "" : number(row.hoursToRecover),
  ])),
];

byId("report").addEventListener("toggle", load);
byId("report-since").addEventListener("change", load);
