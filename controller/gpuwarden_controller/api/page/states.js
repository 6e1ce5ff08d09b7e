// Each state has a sign as well as a colour.

import { el } from "./dom.js";

export const STATES = {
  "needs-person": ["!", "needs a person"],
  blocked: ["B", "blocked"],
  evicting: ["↓", "evicting"],
  pending: ["…", "pending"],
  observed: ["O", "observed"],
  evicted: ["×", "evicted"],
  repairing: ["R", "repairing"],
  fenced: ["F", "fenced"],
  recovering: ["↑", "recovering"],
  tainted: ["T", "tainted by others"],
  unpublished: ["U", "unpublished"],
  overridden: ["≈", "overridden"],
  maintenance: ["M", "in maintenance"],
  unknown: ["?", "unknown"],
  retired: ["–", "retired"],
  healthy: ["", "healthy"],
};

export const gpuName = ({ node, name, id }) => (name ? [node, name].filter(Boolean).join("/") : id);

// Maintenance is no state of the API's, but a GPU that is out for that alone must not look broken.
export const lookOf = ({ state, inMaintenance }) => (inMaintenance ? "maintenance" : state);

export const badge = (state) =>
  el("span", { class: "badge" },
    el("span", { class: `tile ${state}`, "aria-hidden": "true" }, STATES[state][0]),
    STATES[state][1]);
