// Hold, lift and release. Confirm sends exactly the terms that were previewed.

import { call } from "./api.js";
import { secondsUntil, when } from "./clock.js";
import { openDialog, warning } from "./dialog.js";
import { counted, el } from "./dom.js";
import { onceConfirmed, podFate, podName } from "./pods.js";
import { gpuName } from "./states.js";

const list = (items) => items.length > 0 && el("ul", {}, items.map((item) => el("li", {}, item)));
export const EFFECTS = { NoSchedule: "Fence", NoExecute: "Evict" };
const MOST_OTHERS = 3;
const startsLater = (hold) => Boolean(hold.start) && secondsUntil(hold.start) > 0;

export function covered({ nodeSelector, maintenance: { nodes, names: devices, gpus } }, most = 4) {
  const names = [...nodes, ...devices];
  const more = names.length > most ? ` and ${names.length - most} more` : "";
  return `${counted(gpus, "GPU")} (${nodeSelector ? `${nodeSelector}: ` : ""}${names.slice(0, most).join(", ")}${more})`;
}

export function askHold(gpu) {
  const target = gpu.uuid ? { gpu: gpu.uuid } : gpu.devices[0];
  const preview = (terms) => previewHold(target, terms);
  openDialog({ title: `Hold ${gpuName(gpu)}`, preview, reason: "required", terms: true });
}

const inWords = (hold) => [
  `the hold of ${hold.by || "someone"}, “${hold.reason}”: ${EFFECTS[hold.effect]}`, hold.force && " (forced)",
  hold.maintenance ? ` ${covered(hold)}` : hold.node && ` on ${hold.node}`,
  startsLater(hold) && [" from ", when(hold.start)],
  hold.expiresAt ? [" until ", when(hold.expiresAt)] : ", with no end",
];

function warnings({ start, effect, replaces, others, pods, unread }, moving) {
  const lost = pods.filter((pod) => pod.notRecreated).length;
  const slipped = start && secondsUntil(start) <= 0 && start !== replaces?.start;
  const movable = !replaces && others.some((other) => other.maintenance);
  return [
    slipped && warning("Its start, ", when(start), `, has passed, so it ${effect === "NoExecute" ? "evicts" : "fences"} at once.`),
    lost > 0 && warning(`Nothing will recreate ${counted(lost, "pod")} that it evicts.`),
    unread > 0 && pods.length > 0 && warning(`${counted(unread, "pod")} can't be read, and may have more grace, wait, or never be recreated.`),
    replaces && warning("This replaces ", inWords(replaces), ".", !moving && " To keep both, give another reason."),
    others.length > 0 && el("div", { class: "notice bad" },
      `${counted(others.length, "other hold")} on these GPUs will stay.`, movable && " To change one, use its Move… instead.",
      list([
        ...others.slice(0, MOST_OTHERS).map(inWords),
        ...(others.length > MOST_OTHERS ? [`and ${others.length - MOST_OTHERS} more`] : []),
      ])),
  ];
}

export async function previewHold(target, { reason, effect, ttl, force }) {
  const body = { ...target, reason, effect, ttl: ttl.trim() || null, force: Boolean(force) };
  const dryRun = () => call("POST", "taints", { body, query: { dryRun: true } });
  const hold = await dryRun();
  const { pods, staying, replaces, others, expiresAt } = hold;
  if (hold.nodeSelector) body.expectedNodes = hold.maintenance.nodes;
  const later = startsLater(hold);
  const changes = body.replaces ? "Move hold" : replaces && "Replace hold";
  return {
    label: pods.length ? `Evict ${counted(pods.length, "pod")}` : changes || "Place hold",
    words: [
      warnings(hold, body.replaces),
      hold.maintenance && el("p", {}, "It holds ", el("b", {}, covered(hold, Infinity)),
        startsLater(hold) ? [". It starts ", when(hold.start), ", and jobs are told now."] : ", from now."),
      el("p", {}, expiresAt ? ["It ends by itself ", when(expiresAt), "."] : "It stays until it is lifted."),
      el("p", {}, pods.length ? `${counted(pods.length, "pod")} will be evicted.` : "No pod will be evicted."),
      list([...pods, ...staying].map((pod) => podFate(pod, onceConfirmed))),
    ],
    async recheck() {
      const now = await dryRun();
      const newcomer = now.pods.find((pod) => !pods.map(podName).includes(podName(pod)));
      if (newcomer) throw new Error(`${podName(newcomer)} has started on it since; preview again`);
      if (now.replaces && JSON.stringify(now.replaces) !== JSON.stringify(replaces)) {
        throw new Error("the hold that this replaces has changed since; preview again");
      }
      if (now.others.some(({ id }) => !others.some((other) => other.id === id))) {
        throw new Error("another hold has been placed on these GPUs since; preview again");
      }
      if (startsLater(now) !== later) throw new Error("its start has passed since; preview again");
    },
    send: () => call("POST", "taints", { body }),
  };
}

export function askRelease(gpu) {
  const path = `gpus/${encodeURIComponent(gpu.id)}/release`;
  async function preview() {
    const { acknowledged, faults, holds, message, caution } = await call("POST", path, { body: {}, query: { dryRun: true } });
    return {
      label: "Release",
      words: [
        caution && warning(`Careful: ${caution}.`),
        el("p", {}, `This acknowledges ${counted(faults.length, "fault")} and clears its strikes.`),
        list([...faults.map((f) => `${f.kind} ${f.message}`), ...holds.map((h) => `a hold stays: ${h.reason}`)]),
        el("p", {}, `Afterwards: ${message}`),
      ],
      send: ({ reason }) => call("POST", path, { body: { reason, faults: acknowledged } }),
    };
  }
  openDialog({ title: `Release ${gpuName(gpu)}`, preview, reason: "optional" });
}

export function askLift(gpu, hold) {
  const preview = () => ({
    label: "Lift hold",
    words: [
      hold.maintenance && warning(`This lifts the whole hold, on ${covered(hold)}.`),
      el("p", {}, `${hold.by || "Someone"} placed it: ${hold.reason}`),
    ],
    send: () => call("DELETE", `taints/${encodeURIComponent(hold.id)}`),
  });
  openDialog({ title: hold.maintenance ? "Lift maintenance" : `Lift a hold on ${gpuName(gpu)}`, preview });
}
