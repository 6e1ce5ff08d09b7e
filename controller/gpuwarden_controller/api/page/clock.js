// Countdowns, by the controller's clock: the browser's may be wrong.

import { el } from "./dom.js";

let offset = 0;

export function setClock(now) {
  offset = Date.parse(now) - Date.now();
}

function relative(moment) {
  const seconds = Math.round((Date.parse(moment) - Date.now() - offset) / 1000);
  if (seconds === 0) return "now";
  const left = Math.abs(seconds);
  const parts = [[left / 86400, "d"], [(left / 3600) % 24, "h"], [(left / 60) % 60, "m"], [left % 60, "s"]];
  const first = parts.findIndex(([count]) => count >= 1);
  const span = parts.slice(first, first + 2).map(([count, unit]) => Math.floor(count) + unit).join(" ");
  return seconds > 0 ? `in ${span}` : `${span} ago`;
}

export const time = (moment) => moment && el("time", { datetime: moment, title: moment }, relative(moment));

setInterval(() => {
  for (const each of document.querySelectorAll("time")) each.textContent = relative(each.dateTime);
}, 1000);
