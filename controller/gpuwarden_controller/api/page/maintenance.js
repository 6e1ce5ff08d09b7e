// Holds on whole nodes: the list of those that are planned or active, and the dialog for a new one.

import { EFFECTS, askLift, covered, previewHold } from "./changes.js";
import { time } from "./clock.js";
import { openDialog } from "./dialog.js";
import { byId, draw, el } from "./dom.js";

export function askMaintenance(node = "") {
  openDialog({ title: "Hold nodes for maintenance", preview, reason: "required", terms: true, scope: node });
}

async function preview({ targets, selector, start, ...terms }) {
  const names = targets.split(/[\s,]+/).filter(Boolean);
  if (Boolean(names.length) === Boolean(selector.trim())) throw new Error("give either nodes or a label selector");
  const scope = names.length ? { targets: names } : { nodeSelector: selector };
  return previewHold({ ...scope, start: start ? new Date(start).toISOString() : null }, terms);
}

export function drawMaintenance(holds) {
  byId("maintenance").hidden = !holds.length;
  draw(byId("maintenance"), holds, () => [el("h2", {}, "Maintenance"), holds.map(line)]);
}

function line(hold) {
  const { stage, waitsFor } = hold.maintenance;
  return el("p", {},
    el("b", {}, `${EFFECTS[hold.effect]} ${covered(hold)}`), ` ${stage}`,
    stage === "planned" && [", starts ", time(hold.start)],
    hold.expiresAt && [", ends ", time(hold.expiresAt)],
    waitsFor && `, as ${waitsFor}`,
    `: ${hold.reason} `, el("small", {}, `by ${hold.by || "someone"}`), " ",
    el("button", { "data-key": hold.id, class: "small", click: () => askLift(null, hold) }, "Lift…"));
}

byId("plan-maintenance").addEventListener("click", () => askMaintenance());
