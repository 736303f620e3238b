// The table of functions, and the callers and callees of the one that is chosen.

class FunctionsView {
  /** @param {Sums} sums */
  constructor(sums) {
    this.sums = sums;
    this.functions = sums.functions();
    this.element = element("div", { class: "pair" });
  }

  /**
   * A weight as a share of the whole, and in its own unit.
   * @param {number} weight
   * @returns {Cell[]}
   */
  weightCells(weight) {
    const kind = this.sums.profile.unit === "nanoseconds" ? "ns" : "real";
    return [
      ["share", weight / this.sums.weight],
      [kind, weight],
    ];
  }

  /** @param {Label} label */
  choose(label) {
    address.change({ function: label.name, module: label.module });
  }

  /**
   * @param {Label} label
   * @param {"callers" | "callees"} side
   */
  neighbourTable(label, side) {
    const found = this.sums.neighbours(label.function, side);
    if (!found.length) return element("p", { class: "quiet" }, "None");
    return sortableTable({
      id: side,
      columns: columnsOf("Share", "Weight", "Function"),
      rows: found.map((other) => [...this.weightCells(other.weight), ["", other.label.name]]),
      sorted: 1,
      limit: 12,
      open: (row) => this.choose(found[row].label),
    });
  }

  /** @param {Label} label */
  detail(label) {
    const search = `^${label.name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}$`;
    return element(
      "div",
      { class: "card detail" },
      element("h3", { id: "function" }, label.name),
      linkTo({ view: viewKey(VIEW_FLAME), search, zoom: "" }, "Show in the flame graph"),
      element("h2", {}, "Called by"),
      this.neighbourTable(label, "callers"),
      element("h2", {}, "Calls"),
      this.neighbourTable(label, "callees"),
    );
  }

  update() {
    const { hasWaits } = this.sums.profile;
    const test = nameMatcher(address.get("search"));
    const shown = this.functions.filter(({ label }) => test(label.name));
    shown.sort((left, right) => right.self - left.self || right.total - left.total);
    const isChosen = (/** @type {{label: Label}} */ { label }) =>
      label.name === address.get("function") && label.module === address.get("module");
    const chosen = this.functions.find(isChosen) ?? shown[0];
    const waiting = hasWaits ? ["Waiting"] : [];
    const table = sortableTable({
      id: "functions",
      columns: columnsOf("Self %", "Self", ...waiting, "Total %", "Total", "Function", "Module"),
      rows: shown.map((entry) => [
        ...this.weightCells(entry.self),
        ...waiting.map(() => /** @type {Cell} */ (["ns", entry.waiting || null])),
        ...this.weightCells(entry.total),
        ["", entry.label.name],
        ["", entry.label.module],
      ]),
      sorted: 1,
      open: (row) => this.choose(shown[row].label),
      chosen: shown.indexOf(chosen),
    });
    this.element.replaceChildren(
      element("div", { class: "card" }, shown.length ? table : "No function matches."),
      chosen ? this.detail(chosen.label) : "",
    );
  }
}
