// All that the reader has chosen lives in the address, after the #, so that a view can be linked
// to and the Back button undoes a step.

class Address {
  constructor() {
    this.values = new URLSearchParams(location.hash.slice(1));
    this.onChange = () => {};
    addEventListener("popstate", () => {
      this.values = new URLSearchParams(location.hash.slice(1));
      this.onChange();
    });
  }

  /** @param {string} key */
  get(key) {
    return this.values.get(key) ?? "";
  }

  /** @param {Record<string, string>} changes an empty value removes its key */
  with(changes) {
    const values = new URLSearchParams(this.values);
    for (const [key, value] of Object.entries(changes)) {
      if (value) values.set(key, value);
      else values.delete(key);
    }
    return values;
  }

  /**
   * @param {Record<string, string>} changes
   * @param {boolean} [amends] the last step, as each letter of a search does
   */
  change(changes, amends) {
    this.values = this.with(changes);
    history[amends ? "replaceState" : "pushState"](null, "", `#${this.values}`);
    this.onChange();
  }

  range() {
    return parseRange(this.get("from"), this.get("to"));
  }

  /** @param {TimeRange} [range] */
  setRange(range) {
    const seconds = (/** @type {number} */ time) => `${Math.round(time) / 1e9}`;
    this.change(
      range ? { from: seconds(range.from), to: seconds(range.to) } : { from: "", to: "" },
    );
  }
}

/**
 * @param {string} fromSeconds
 * @param {string} toSeconds
 * @returns {TimeRange | undefined}
 */
function parseRange(fromSeconds, toSeconds) {
  const from = Number(fromSeconds) * 1e9 || 0;
  const to = Number(toSeconds) * 1e9 || Infinity;
  return DATA.duration && (from || to < Infinity) ? { from, to } : undefined;
}

const address = new Address();

/** @param {string} title */
function viewKey(title) {
  return title.toLowerCase().replaceAll(" ", "-");
}

/**
 * @param {Record<string, string>} changes
 * @param {Node | string} content
 */
function linkTo(changes, content) {
  const click = (/** @type {MouseEvent} */ event) => {
    event.preventDefault();
    address.change(changes);
  };
  return element("a", { href: `#${address.with(changes)}`, click }, content);
}
