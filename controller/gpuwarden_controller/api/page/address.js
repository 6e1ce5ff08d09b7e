// The address holds the view, so that a reload or a link keeps it. The fragment names the open GPU.

import { token } from "./api.js";
import { byId } from "./dom.js";
import { STATES } from "./states.js";

export function readView() {
  // A fragment may instead bring a token, which no server ever sees.
  if (location.hash.startsWith("#token=")) {
    token.set(location.hash.slice("#token=".length));
    history.replaceState(null, "", location.pathname + location.search);
  }
  const { search = "", state, offset, since, lists } = Object.fromEntries(new URLSearchParams(location.search));
  return {
    search,
    state: Object.hasOwn(STATES, state) ? state : "",
    offset: /^\d{1,9}$/.test(offset) ? Number(offset) : 0,
    since: [...byId("report-since").options].some((each) => each.value === since) ? since : "",
    lists: lists === "all" ? lists : "",
    gpu: location.hash.slice(1),
  };
}

export function writeView({ gpu, ...filters }) {
  const url = new URL(location);
  url.search = new URLSearchParams(Object.entries(filters).filter(([, value]) => value));
  history.replaceState(null, "", url);
}
