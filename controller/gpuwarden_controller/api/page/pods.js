// What becomes of a pod on a GPU that is out of service.

import { time } from "./clock.js";
import { el } from "./dom.js";

export const podName = (pod) => `${pod.namespace}/${pod.name}`;

export function fate({ evictAt, move, waiting, detachedFrom, notRecreated, refusal }) {
  const goes = evictAt || move === "Urgent" || move === "Ordered";
  return [
    evictAt ? el("strong", {}, time(evictAt, "goes", "was due to go"))
      : goes ? `goes, but waits for ${waiting ?? "its turn"}`
      : waiting ? `stays, and waits for ${waiting}` : "stays",
    detachedFrom && !waiting && "; its replacement starts first",
    notRecreated && goes && ["; ", el("b", {}, "nothing will recreate it")],
    refusal && ` (refused: ${refusal})`,
  ];
}

export const podFate = (pod) => [`${podName(pod)} `, fate(pod)];
