// What the flame graph's SVG and the HTML report share. Each is one script, joined from several
// files that see each other's top-level names.
"use strict";

/** @param {number} count */
function formatCount(count) {
  const fraction = Math.abs(count) < 100 && !Number.isInteger(count);
  return count.toLocaleString(
    "en-US",
    fraction ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 },
  );
}

/** @param {number} nanoseconds */
function formatDuration(nanoseconds) {
  const units = ["ns", "µs", "ms", "s"];
  let value = nanoseconds;
  let unit = 0;
  for (; unit < units.length - 1 && Math.abs(value) >= 999.5; unit++) value /= 1000;
  const decimals = Number(Math.abs(value) < 99.95) + Number(Math.abs(value) < 9.995);
  return `${unit ? value.toFixed(decimals) : formatCount(value)} ${units[unit]}`;
}

/**
 * @param {number} weight
 * @param {string} unit
 */
function formatWeight(weight, unit) {
  if (unit === "nanoseconds") return formatDuration(weight);
  const singular = weight === 1 && ["samples", "events"].includes(unit);
  return `${formatCount(weight)} ${singular ? unit.slice(0, -1) : unit}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
function formatShare(part, whole) {
  return `${(whole ? (100 * part) / whole : 0).toFixed(2)}%`;
}

/**
 * @param {number} before
 * @param {number} after
 * @param {string} unit
 */
function formatChange(before, after, unit) {
  const percent = (100 * (after - before)) / before;
  const relative = !before ? "new" : `${percent < 0 ? "" : "+"}${percent.toFixed(1)}%`;
  const both = `${formatWeight(before, unit)} → ${formatWeight(after, unit)}`;
  return `${both} (${after ? relative : "gone"})`;
}

/**
 * Cuts between characters, never inside one.
 * @param {string} text
 * @param {number} room in characters
 */
function cutText(text, room) {
  if (text.length <= room) return text;
  const characters = Array.from(text.slice(0, 2 * room + 2));
  return characters.length <= room ? text : `${characters.slice(0, room - 1).join("")}…`;
}

/**
 * A search takes a regular expression, or plain text such as `operator()`. It minds case only if
 * the query has a capital.
 * @param {string} query
 * @returns {(name: string) => boolean}
 */
function nameMatcher(query) {
  const exact = query !== query.toLowerCase();
  const holds = (/** @type {string} */ name) => (exact ? name : name.toLowerCase()).includes(query);
  try {
    const pattern = new RegExp(query, exact ? "" : "i");
    return (name) => holds(name) || pattern.test(name);
  } catch {
    return holds;
  }
}
