// One GPU: why it is out, what brings it back, and its timeline.

import { askHold, askLift, askRelease } from "./changes.js";
import { time } from "./clock.js";
import { byId, draw, el } from "./dom.js";
import { badge } from "./states.js";

const section = (title, items, tag = "ul") =>
  items.length > 0 && [el("h3", {}, title), el(tag, {}, items.map((item) => el("li", {}, item)))];

export function drawDetail(gpu) {
  byId("detail").hidden = !gpu;
  if (!gpu) return;
  const close = el("a", { href: "#", class: "close", "aria-label": "Close", "data-key": "close" }, "×");
  draw(byId("detail"), gpu, () => [close, gpu.failure ? el("p", {}, gpu.failure) : content(gpu)]);
}

function content(gpu) {
  const releasable = gpu.faults.some((fault) => fault.action !== "note") || gpu.strikes > 0 ||
    ["needs-person", "recovering", "repairing"].includes(gpu.state);
  const facts = [
    ["Model", gpu.model],
    ["Serial", gpu.serial],
    ["PCI", gpu.pci],
    ["Strikes", gpu.strikes],
    ["Probe", gpu.probe.message],
  ];
  return [
    el("h2", {}, [gpu.node, gpu.name].filter(Boolean).join("/")),
    el("code", {}, gpu.id),
    el("p", {}, badge(gpu.state), " ", el("small", {}, time(gpu.since))),
    el("p", {}, gpu.message),
    el("div", { class: "actions" },
      el("button", { "data-key": "hold", click: () => askHold(gpu) }, "Hold…"),
      releasable && el("button", { "data-key": "release", click: () => askRelease(gpu) }, "Release…")),
    section("Returns to service when", gpu.returnsWhen),
    section("Pods", gpu.pods.map((pod) => [
      `${pod.namespace}/${pod.name} `,
      pod.evictAt && el("strong", {}, "goes ", time(pod.evictAt)),
      pod.refusal && ` (refused: ${pod.refusal})`,
    ])),
    section("Faults", gpu.faults.map((fault) => [
      el("b", {}, fault.kind), ` ${fault.message} `,
      el("small", {}, Object.entries(fault.evidence).map(([name, value]) => `${name}=${value}`).join(", ")),
    ])),
    section("Holds", gpu.holds.map((hold) => [
      el("b", {}, hold.effect), ` ${hold.reason} `,
      el("small", {}, `by ${hold.by || "someone"}`, hold.expiresAt && [", ends ", time(hold.expiresAt)]), " ",
      el("button", { "data-key": hold.id, class: "small", click: () => askLift(gpu, hold) }, "Lift…"),
    ])),
    section("Taints that are not gpuwarden's", gpu.outsideTaints.map((taint) => [
      `${taint.key}${taint.value && `=${taint.value}`}:${taint.effect} `,
      el("small", {}, `on ${taint.device}, from ${taint.rule ? `the rule ${taint.rule}` : "the driver"}`),
    ])),
    el("dl", {}, facts.filter(([, value]) => value).map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)])),
    section("Timeline", [...gpu.history].reverse().map((entry) => [
      el("b", {}, entry.reason), " ", el("small", {}, time(entry.at)), el("div", {}, entry.message),
    ]), "ol"),
  ];
}
