// Hold, lift and release. Confirm sends exactly the request that was previewed.

import { call } from "./api.js";
import { time } from "./clock.js";
import { byId, counted, el } from "./dom.js";

const dialog = byId("change");
const form = byId("change-form");
const confirm = byId("confirm");
let preview;
let send;
let edition = 0;

const say = (...children) => byId("preview").replaceChildren(el("div", {}, children));
const list = (items) => items.length > 0 && el("ul", {}, items.map((item) => el("li", {}, item)));
const podName = (pod) => `${pod.namespace}/${pod.name}`;

function forget() {
  edition += 1;
  confirm.disabled = true;
  confirm.textContent = "Confirm";
  say();
}

async function showPreview() {
  forget();
  const asked = edition;
  try {
    const [label, words, action] = await preview(Object.fromEntries(new FormData(form)));
    if (asked !== edition) return;
    say(words);
    send = action;
    confirm.textContent = label;
    confirm.disabled = false;
  } catch (error) {
    if (asked === edition) say(el("p", { class: "notice bad" }, error.message));
  }
}

function open(kind, gpu, makePreview) {
  form.reset();
  forget();
  preview = makePreview;
  byId("change-title").replaceChildren(el("span", {}, `${kind} ${gpu.node}/${gpu.name}`));
  byId("hold-terms").hidden = kind !== "Hold";
  form.reason.required = kind === "Hold";
  form.reason.parentElement.hidden = byId("ask").hidden = kind === "Lift a hold on";
  dialog.showModal();
}

export function askHold(gpu) {
  open("Hold", gpu, async ({ reason, effect, ttl, force }) => {
    const target = gpu.uuid ? { gpu: gpu.uuid } : gpu.devices[0];
    const body = { ...target, reason, effect, ttl: ttl.trim() || null, force: Boolean(force) };
    const dryRun = () => call("POST", "taints", { body, query: { dryRun: true } });
    const { pods, staying } = await dryRun();
    const words = [
      el("p", {}, pods.length ? `${counted(pods.length, "pod")} will be evicted.` : "No pod will be evicted."),
      list([
        ...pods.map((pod) => [`${podName(pod)} goes `, time(pod.evictAt)]),
        ...staying.map((pod) => `${podName(pod)} stays`),
      ]),
    ];
    return [pods.length ? `Evict ${counted(pods.length, "pod")}` : "Place hold", words, async () => {
      const newcomer = (await dryRun()).pods.find((pod) => !pods.map(podName).includes(podName(pod)));
      if (newcomer) throw new Error(`${podName(newcomer)} has started on it since; preview again`);
      await call("POST", "taints", { body });
    }];
  });
}

export function askRelease(gpu) {
  open("Release", gpu, async ({ reason }) => {
    const path = `gpus/${encodeURIComponent(gpu.id)}/release`;
    const { acknowledged, faults, holds, message, caution } = await call("POST", path, { body: { reason }, query: { dryRun: true } });
    const words = [
      el("p", {}, `This acknowledges ${counted(faults.length, "fault")} and clears its strikes.`),
      list([...faults.map((f) => `${f.kind} ${f.message}`), ...holds.map((h) => `a hold stays: ${h.reason}`)]),
      el("p", {}, `Afterwards: ${message}`),
      ...(caution ? [el("p", { class: "notice bad" }, `Careful: ${caution}.`)] : []),
    ];
    return ["Release", words, () => call("POST", path, { body: { reason, faults: acknowledged } })];
  });
  showPreview();
}

export function askLift(gpu, hold) {
  open("Lift a hold on", gpu, async () => [
    "Lift hold",
    el("p", {}, `${hold.by || "Someone"} placed it: ${hold.reason}`),
    () => call("DELETE", `taints/${encodeURIComponent(hold.id)}`),
  ]);
  showPreview();
}

form.addEventListener("input", forget);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  showPreview();
});
byId("cancel").addEventListener("click", () => dialog.close());
confirm.addEventListener("click", async () => {
  confirm.disabled = true;
  try {
    await send();
    dialog.close();
  } catch (error) {
    say(el("p", { class: "notice bad" }, error.message));
  }
});
