// Countdowns, by the controller's clock: the browser's may be wrong.

import { el } from "./dom.js";

let offset = 0;

export function setClock(now) {
  offset = Date.parse(now) - Date.now();
}

export function span(seconds) {
  const left = Math.max(1, Math.round(Math.abs(seconds)));
  const parts = [[left / 86400, "d"], [(left / 3600) % 24, "h"], [(left / 60) % 60, "m"], [left % 60, "s"]];
  const first = parts.findIndex(([count]) => count >= 1);
  return parts.slice(first, first + 2).map(([count, unit]) => Math.floor(count) + unit).join(" ");
}

function relative(moment) {
  const seconds = Math.round((Date.parse(moment) - Date.now() - offset) / 1000);
  if (seconds === 0) return "now";
  return seconds > 0 ? `in ${span(seconds)}` : `${span(seconds)} ago`;
}

export const time = (moment) => moment && el("time", { datetime: moment, title: moment }, relative(moment));

setInterval(() => {
  for (const each of document.querySelectorAll("time")) each.textContent = relative(each.dateTime);
}, 1000);
