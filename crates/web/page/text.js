// Values in words. Every time is on the plant's clock, as it is in the totals and the CSV.

/** The values whose names do not explain themselves. */
const WORDS = new Map(
  Object.entries({
    inference_stopped: "detection was stopped",
    below_floor: "too few frames were analysed",
    worker_down: "the vision worker is not running",
    crashed_worker: "it crashed the vision worker",
    stale_sensor: "a sensor does not answer",
    overcurrent: "over-current",
    capped: "clocks lowered",
    shedding: "cameras slowed",
  }),
);
/** Those of a sentence, or of a name that someone chose, stay as they are. */
export const words = (value) => WORDS.get(value) ?? (/^[a-z_]+$/.test(value) ? value.replaceAll("_", " ") : value);
export const capital = (text) => text.replace(/^./, (first) => first.toUpperCase());
export const sentence = (value) => capital(words(value));
export const listed = (...parts) => parts.filter(Boolean).join(" · ");
export const number = (value) => value.toLocaleString(undefined, { maximumFractionDigits: 1 });
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function duration(seconds) {
  const [size, unit] = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
  ].find(([length]) => seconds >= 2 * length) ?? [1, "s"];
  return `${number(size > 60 ? seconds / size : Math.round(seconds / size))} ${unit}`;
}

let zone;
let format;
setZone("UTC");

export function setZone(timeZone) {
  if (timeZone === zone) return;
  try {
    // Swedish writes a date as ISO 8601 does.
    format = new Intl.DateTimeFormat("sv-SE", { timeZone, dateStyle: "short", timeStyle: "medium" });
    zone = timeZone;
  } catch {
    // An old browser may not know a zone's newer name.
    setZone("UTC");
  }
}

export const zoneNote = () => `Times are in ${zone}.`;
/** As `2027-01-12 06:00:00`. */
export const dateTime = (time) => format.format(new Date(time));
