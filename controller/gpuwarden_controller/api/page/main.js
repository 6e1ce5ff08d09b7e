// Signs in, and keeps the page in step with the controller.

import { call, token } from "./api.js";
import { setClock } from "./clock.js";
import { drawDetail } from "./detail.js";
import { byId, el } from "./dom.js";
import { MOST_TROUBLE, NODES_ON_A_PAGE, drawFleet, drawMap } from "./fleet.js";

const REFRESH_MS = 3000;
const view = { search: "", state: "", offset: 0, gpu: "" };
let timer;
let round = 0;

function change(fields, delay = 0) {
  Object.assign(view, fields);
  round += 1;
  clearTimeout(timer);
  timer = setTimeout(refresh, delay);
}

function show(part) {
  byId("sign-in").hidden = part !== "sign-in";
  byId("app").hidden = byId("sign-out").hidden = part !== "app";
}

function fail(message) {
  byId("failure").hidden = !message;
  byId("failure").replaceChildren(el("span", {}, message));
  byId("app").classList.toggle("stale", Boolean(message));
}

async function refresh() {
  if (!token.get()) return show("sign-in");
  const own = round;
  const { search, state, offset, gpu } = view;
  try {
    const [fleet, nodes, detail] = await Promise.all([
      call("GET", "fleet", { query: { limit: MOST_TROUBLE } }),
      call("GET", "nodes", { query: { search, state, offset, limit: NODES_ON_A_PAGE } }),
      gpu && call("GET", `gpus/${encodeURIComponent(gpu)}`).catch((error) => ({ failure: error.message })),
    ]);
    if (own !== round) return;
    if (offset && offset >= nodes.total) return change({ offset: 0 });
    setClock(fleet.now);
    drawFleet(fleet, view, change);
    drawMap(nodes, view, change);
    drawDetail(detail);
    fail("");
    show("app");
  } catch (error) {
    if (own !== round) return;
    if (error.status === 401 || error.status === 403) {
      token.clear();
      fail(error.message);
      return show("sign-in");
    }
    fail(`Not up to date: ${error.message}`);
  }
  if (!document.hidden) timer = setTimeout(refresh, REFRESH_MS);
}

// The fragment names the open GPU. It may instead bring a token, which no server ever sees.
function follow() {
  const fragment = location.hash.slice(1);
  if (fragment.startsWith("token=")) {
    token.set(fragment.slice("token=".length));
    history.replaceState(null, "", location.pathname);
  }
  change({ gpu: location.hash.slice(1) });
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  token.set(byId("token").value);
  event.target.reset();
  change({});
});
byId("sign-out").addEventListener("click", () => {
  token.clear();
  location.reload();
});
byId("search").addEventListener("input", (event) => change({ search: event.target.value, offset: 0 }, 150));
byId("change").addEventListener("close", () => change({}));
document.addEventListener("visibilitychange", () => document.hidden || change({}));
addEventListener("hashchange", follow);
follow();
