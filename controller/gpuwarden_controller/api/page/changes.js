// Hold, lift and release. Confirm sends exactly the terms that were previewed.

import { call } from "./api.js";
import { time } from "./clock.js";
import { openDialog, warning } from "./dialog.js";
import { counted, el } from "./dom.js";
import { gpuName } from "./states.js";

const list = (items) => items.length > 0 && el("ul", {}, items.map((item) => el("li", {}, item)));
const podName = (pod) => `${pod.namespace}/${pod.name}`;
export const EFFECTS = { NoSchedule: "Fence", NoExecute: "Evict" };
const startsLater = (hold) => hold.maintenance.stage === "planned";

export function covered({ nodeSelector, maintenance: { nodes, targets, gpus } }, most = 4) {
  const names = [...nodes, ...targets];
  const more = names.length > most ? ` and ${names.length - most} more` : "";
  return `${counted(gpus, "GPU")} (${nodeSelector ? `${nodeSelector}: ` : ""}${names.slice(0, most).join(", ")}${more})`;
}

export function askHold(gpu) {
  const target = gpu.uuid ? { gpu: gpu.uuid } : gpu.devices[0];
  const preview = (terms) => previewHold(target, terms);
  openDialog({ title: `Hold ${gpuName(gpu)}`, preview, reason: "required", terms: true });
}

export async function previewHold(target, { reason, effect, ttl, force }) {
  const body = { ...target, reason, effect, ttl: ttl.trim() || null, force: Boolean(force) };
  const dryRun = () => call("POST", "taints", { body, query: { dryRun: true } });
  const hold = await dryRun();
  const { pods, staying, replaces, expiresAt } = hold;
  if (hold.nodeSelector) body.expectedNodes = hold.maintenance.nodes;
  const lasts = Number(body.ttl) ? counted(Number(body.ttl), "second") : body.ttl;
  return {
    label: pods.length ? `Evict ${counted(pods.length, "pod")}` : replaces ? "Replace hold" : "Place hold",
    words: [
      replaces && warning(
        `This replaces your hold with the same reason: ${EFFECTS[replaces.effect]}, `,
        replaces.maintenance && [`on ${covered(replaces)}, `, startsLater(replaces) && ["from ", time(replaces.start), ", "]],
        replaces.expiresAt ? ["which ends ", time(replaces.expiresAt)] : "with no end",
        ". To keep both, give another reason."),
      hold.maintenance && el("p", {}, "It holds ", el("b", {}, covered(hold, Infinity)),
        startsLater(hold) ? [". It starts ", el("b", {}, time(hold.start)), ", and jobs are told now."] : ", from now."),
      el("p", {}, expiresAt ? ["The hold ends by itself ", el("b", {}, `after ${lasts}`), "."] : "The hold stays until it is lifted."),
      el("p", {}, pods.length ? `${counted(pods.length, "pod")} will be evicted.` : "No pod will be evicted."),
      list([
        ...pods.map((pod) => [`${podName(pod)} goes `, time(pod.evictAt)]),
        ...staying.map((pod) => `${podName(pod)} stays`),
      ]),
    ],
    async recheck() {
      const now = await dryRun();
      const newcomer = now.pods.find((pod) => !pods.map(podName).includes(podName(pod)));
      if (newcomer) throw new Error(`${podName(newcomer)} has started on it since; preview again`);
      if (now.replaces && JSON.stringify(now.replaces) !== JSON.stringify(replaces)) {
        throw new Error("your hold with this reason has changed since; preview again");
      }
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
