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
    const age = el("p", { class: "hint" }, "Read ", time(report.until), " ", again, " ", report.total.incidents > 0 && csvButton());
    if (own === round) draw(body, report, () => [missing(report.unread), change(report), content(report), age]);
  } catch (error) {
    if (own === round) draw(body, error.message, () => el("p", { class: "notice bad" }, error.message, " ", again));
  }
}

// A plain link could not carry the token.
function csvButton() {
  const failure = el("em", { role: "status" });
  async function save() {
    failure.textContent = "";
    try {
      const name = `gpu-incidents-${shown}.csv`;
      const href = URL.createObjectURL(await call("GET", "report.csv", { query: { since: shown }, file: true }));
      el("a", { href, download: name }).click();
      URL.revokeObjectURL(href);
    } catch (error) {
      failure.textContent = ` ${error.message}`;
    }
  }
  return [el("button", { class: "small", click: save }, "Download CSV"), failure];
}

const missing = (unread) => unread.length > 0 && el("p", { class: "notice bad" },
  `This report and its CSV leave out ${counted(unread.length, "card")} whose GPUHistory can't be read: `,
  unread.slice(0, 5).join(", "), unread.length > 5 && ` and ${unread.length - 5} more`,
  ". Upgrade gpuwarden, or mend or delete them with kubectl.");

function change({ availability, total, previous }) {
  const figure = (name, value, before, digits, unit = "") => {
    const write = (each, signDisplay) => each.toLocaleString("en", { maximumFractionDigits: digits, signDisplay });
    return el("div", { class: "budget" }, el("span", {}, name), el("strong", {}, write(value), unit),
      before != null && el("small", {}, write(value) === write(before) ? "as in the period before"
        : `${write(value - before, "exceptZero")} from ${write(before)}${unit} the period before`));
  };
  return el("div", { class: "figures" },
    availability !== null && figure("Availability", availability, previous?.availability, 3, "%"),
    figure("Incidents", total.incidents, previous?.incidents, 0),
    figure("GPU-hours lost", total.gpuHours, previous?.gpuHours, 1),
    figure("Jobs hit", total.jobs, previous?.jobs, 0));
}

function content({ total, open, overTime, periodSeconds, byFault, byModel, byNode, byNamespace, worstCards, wouldHave }) {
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
    cards.length > 0 && [el("h3", {}, "Worst cards"), wide(["Serial number", "Last on", "Incidents", "GPU-hours", "Faults"], cards)],
    tallies("Namespaces hit", "Namespace", byNamespace.slice(0, 10)),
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

const tallies = (title, column, rows) => rows.length > 0 && [
  el("h3", {}, title),
  wide([column, "Incidents", "GPU-hours", "Jobs", "Median time to recover"], rows.map((row) => [
    row.name, number(row.incidents), number(row.gpuHours), number(row.jobs),
    row.hoursToRecover === null ? "" : lasted(row.hoursToRecover),
  ])),
];
