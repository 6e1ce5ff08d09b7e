// The fleet: notices, budgets, the GPUs in trouble, and the map.

import { time } from "./clock.js";
import { byId, counted, draw, el, table } from "./dom.js";
import { STATES, badge, gpuName } from "./states.js";

export const NODES_ON_A_PAGE = 200;
export const MOST_TROUBLE = 8;
const IN_SERVICE = ["healthy", "unknown", "retired"];
const BUDGETS = {
  "evict-class": "Out for evict-class faults",
  "fence-only": "Fenced only",
  evictions: "Evictions in this window",
  repairs: "Repairs",
  checkups: "Check-ups",
  maintenance: "Out for maintenance",
};

export function drawFleet(fleet, view, change) {
  byId("size").textContent = `${counted(fleet.gpus, "GPU")} on ${counted(fleet.nodes, "node")}`;
  const notices = [
    fleet.halted,
    fleet.mode === "observe" && "Observe mode: no GPU is fenced or evicted.",
    ...["stale", "blind", "missing"].map((state) => fleet.probes[state] > 0 &&
      `The probe is ${state} on ${counted(fleet.probes[state], "node")}; "gpuwarden doctor" says why.`),
    ...fleet.nodeFaults.filter((fault) => !fault.note).slice(0, 3)
      .map(({ node, kind, message }) => `${node}: ${kind}: ${message}`),
  ].filter(Boolean);
  draw(byId("notices"), notices, () => notices.map((text) => el("p", { class: "notice" }, text)));
  draw(byId("budgets"), fleet.budgets, () => fleet.budgets.map(budget));
  draw(byId("trouble"), [fleet.trouble, fleet.states], () => trouble(fleet));
  draw(byId("legend"), [fleet.states, view.state], () => legend(fleet.states, view.state, change));
  const rules = fleet.outsideRules;
  byId("rules").hidden = !rules.length;
  draw(byId("rules"), rules, () => [
    el("h2", {}, "Other people's rules"),
    table(["Rule", "Devices", "Taint"], rules.map((rule) => [rule.name, rule.selector, rule.taint])),
  ]);
}

function budget({ name, used, limit, waiting }) {
  const full = waiting > 0 || (used > 0 && used >= limit);
  return el("div", { class: `card budget${full ? " full" : ""}` },
    el("span", {}, BUDGETS[name]),
    el("strong", {}, `${used} of ${limit}`, waiting > 0 && el("em", {}, ` ${waiting} waiting`)),
    el("progress", { value: used, max: Math.max(limit, 1), "aria-label": BUDGETS[name] }));
}

function trouble({ trouble: gpus, states }) {
  if (!gpus.length) return el("h2", {}, "No GPU is out of service");
  const total = Object.entries(states).reduce((sum, [s, n]) => sum + (IN_SERVICE.includes(s) ? 0 : n), 0);
  const rows = gpus.map((gpu) => [
    el("a", { href: `#${gpu.id}`, "data-key": gpu.id }, gpuName(gpu)),
    badge(gpu.state),
    gpu.cause,
    time(gpu.since),
    gpu.evictAt ? el("strong", {}, "next pod goes ", time(gpu.evictAt))
      : gpu.releaseAt ? ["may return ", time(gpu.releaseAt)]
      : el("span", { class: "clipped" }, gpu.message),
  ]);
  const more = total > gpus.length && el("small", {}, ` the ${gpus.length} most urgent; the map has all`);
  return [
    el("h2", {}, `${counted(total, "GPU")} in trouble`, more),
    table(["GPU", "State", "Cause", "Since", "Detail"], rows),
  ];
}

function legend(states, chosen, change) {
  return Object.keys(STATES).filter((state) => states[state] || state === chosen).map((state) =>
    el("button", {
      "data-key": state,
      "aria-pressed": String(state === chosen),
      click: () => change({ state: state === chosen ? "" : state, offset: 0 }),
    }, badge(state), el("b", {}, states[state].toLocaleString("en"))));
}

export function drawMap({ items, total }, view, change) {
  draw(byId("map"), [items, view.gpu, view.search], () =>
    items.length ? items.map((each) => node(each, view)) : el("p", {}, "No node matches."));
  const turn = (label, offset, disabled) =>
    el("button", { "data-key": label, disabled, click: () => change({ offset }) }, label);
  const end = view.offset + items.length;
  draw(byId("pager"), [total, view.offset, end], () => total > NODES_ON_A_PAGE && [
    el("span", {}, `${view.offset + 1} to ${end} of ${counted(total, "node")}, trouble first`),
    el("span", { class: "actions" },
      turn("Previous", view.offset - NODES_ON_A_PAGE, view.offset === 0),
      turn("Next", end, end >= total)),
  ]);
}

function node({ name, probe, remedies, faults, gpus }, { gpu: chosen, search }) {
  const needed = remedies.length > 0 && (remedies.includes("replace") ? "needs a card" : "needs a reboot");
  const flag = needed || faults.find((fault) => !fault.note)?.kind || (name && probe !== "reading" && `probe ${probe}`);
  const wanted = search.trim().toLowerCase();
  const title = wanted && name.includes(wanted) ? el("mark", {}, name) : name || "on no node";
  return el("div", { class: "node" },
    el("div", { class: "name" }, el("span", { title: name }, title), flag && el("em", {}, flag)),
    el("div", { class: "tiles" }, gpus.map(({ id, name: device, state, cause, matches }) => {
      const label = `${gpuName({ node: name, name: device, id })}: ${STATES[state][1]}${cause && `, ${cause}`}`;
      return el("a", {
        href: `#${id}`,
        class: `tile ${state}${matches ? " match" : ""}`,
        title: label,
        "aria-label": label,
        "aria-current": id === chosen && "true",
        "data-key": id,
        "data-number": /^gpu-(?:vfio-)?(\d+)/.exec(device)?.[1],
      }, STATES[state][0]);
    })));
}
