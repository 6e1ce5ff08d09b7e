// What becomes of a pod on a GPU that is out of service.

import { time } from "./clock.js";
import { el } from "./dom.js";

export const podName = (pod) => `${pod.namespace}/${pod.name}`;

export const podFate = (pod) => [
  `${podName(pod)} `,
  pod.evictAt ? el("strong", {}, time(pod.evictAt, "goes", "was due to go")) : "stays",
  pod.refusal && ` (refused: ${pod.refusal})`,
];
