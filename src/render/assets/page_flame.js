// The flame graph, on a canvas, with its root at the top.

const FLAME_ROW = 18;
const FLAME_MOST_ROWS = 500; // a canvas has a greatest height; zooming goes deeper
const FLAME_MOST_CALLERS = 24;
const FLAME_NARROWEST = 0.5;

/** @typedef {{frame: Frame, x: number, width: number, row: number}} Box */

class FlameView {
  /** @param {Sums} sums */
  constructor(sums) {
    this.sums = sums;
    this.profile = sums.profile;
    this.roots = [once(() => uprightFrame(sums)), once(() => invertedRoot(sums))];
    this.zoomed = this.roots[0]();
    /** @type {Frame | undefined} where the keyboard is */
    this.cursor = undefined;
    /** @type {Box[]} */
    this.boxes = [];
    this.search = whenChanged((/** @type {string} */ query) => {
      const labels = query ? this.profile.labelsMatching(query) : undefined;
      return labels && { labels, amount: sums.matched(labels) };
    });
    this.canvas = element("canvas", {
      id: "flame",
      tabindex: 0,
      role: "application",
      "aria-label": "Flame graph. Arrows move, Enter zooms in, Backspace zooms out.",
      click: (event) => this.zoom(this.frameAt(event)),
      mousemove: (event) => {
        const frame = this.frameAt(event);
        showTooltip(frame && this.describe(frame), event);
      },
      mouseleave: () => showTooltip(undefined),
      keydown: (event) => this.onKey(event),
    });
    this.tools = element("div", { class: "tools small" });
    this.status = element("p", { id: "flame-status", role: "status" });
    this.element = element("div", { class: "card" }, this.tools, this.status, this.canvas);
  }

  /** @param {MouseEvent} event */
  frameAt({ offsetX, offsetY }) {
    const row = Math.floor(offsetY / FLAME_ROW);
    const holds = (/** @type {Box} */ box) => offsetX >= box.x && offsetX < box.x + box.width;
    return this.boxes.find((box) => box.row === row && holds(box))?.frame;
  }

  /** @param {Frame | undefined} frame */
  zoom(frame) {
    if (!frame) return;
    const path = [];
    for (; frame.parent; frame = frame.parent) path.push(frame.label.toString(36));
    address.change({ zoom: path.reverse().join(".") });
  }

  /** As far along the address's path as the present filters leave anything. */
  findZoomed() {
    let frame = this.roots[address.get("inverted") ? 1 : 0]();
    for (const step of address.get("zoom").split(".")) {
      const child = frame.children().find(({ label }) => label === parseInt(step, 36));
      if (!child) break;
      frame = child;
    }
    return frame;
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const frame = this.cursor ?? this.zoomed;
    const here = this.boxes.find((box) => box.frame === frame);
    const row = this.boxes.filter((box) => box.row === here?.row).map((box) => box.frame);
    const below = this.boxes.filter((box) => box.frame.parent === frame);
    /** @type {Record<string, Frame | undefined>} */
    const moves = {
      ArrowUp: frame.parent,
      ArrowDown: below.sort((left, right) => right.width - left.width)[0]?.frame,
      ArrowLeft: row[row.indexOf(frame) - 1],
      ArrowRight: row[row.indexOf(frame) + 1],
    };
    if (event.key === "Enter") this.zoom(frame);
    else if (event.key === "Backspace") this.zoom(this.zoomed.parent);
    else if (event.key in moves) {
      this.cursor = moves[event.key] ?? frame;
      this.draw();
    } else return;
    event.preventDefault();
  }

  /** @param {ArrayLike<number>} amount */
  describeAmount(amount) {
    const { unit, scale } = this.profile;
    if (scale) return formatChange(amount[2], amount[3], unit);
    return `${formatWeight(amount[0], unit)}, ${formatShare(amount[0], this.sums.weight)}`;
  }

  /** @param {Frame} frame */
  describe({ label, amount }) {
    const { unit, labels, scale } = this.profile;
    const { name, module, kind } = labels[label];
    const lines = [name, this.describeAmount(amount)];
    if (!scale && unit !== "samples")
      lines.push(
        `${this.sums.ranged ? "about " : ""}${formatWeight(Math.round(amount[1]), "samples")}`,
      );
    if (!scale && (amount[2] || amount[3])) {
      const [runnable, blocked] = [amount[2], amount[3]];
      const states = Object.entries({ running: amount[0] - runnable - blocked, runnable, blocked });
      const spent = states.filter(([, weight]) => weight >= 1);
      lines.push(
        spent.map(([state, weight]) => `${formatWeight(weight, unit)} ${state}`).join(", "),
      );
    }
    return module ? [...lines, `${module} (${kind})`] : lines;
  }

  /** @param {number} width */
  layOut(width) {
    const callers = [];
    for (let frame = this.zoomed.parent; frame; frame = frame.parent) callers.push(frame);
    const shown = callers.slice(0, FLAME_MOST_CALLERS).reverse();
    const scale = width / this.zoomed.amount[0];
    const boxes = [{ frame: this.zoomed, x: 0, width, row: shown.length }];
    for (const box of boxes) {
      if (box.row + 1 >= FLAME_MOST_ROWS) break;
      let x = box.x;
      for (const frame of box.frame.children()) {
        const span = frame.amount[0] * scale;
        if (span >= FLAME_NARROWEST) boxes.push({ frame, x, width: span, row: box.row + 1 });
        x += span;
      }
    }
    this.boxes = [...shown.map((frame, row) => ({ frame, x: 0, width, row })), ...boxes];
    return shown.length;
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {Box} box
   * @param {number} characterWidth
   */
  drawBox(pen, { frame, x, width, row }, characterWidth) {
    const label = this.profile.labels[frame.label];
    const [fill, ink] = DATA.palette[frame.colour ?? label.colour];
    const y = row * FLAME_ROW;
    const inner = width > 3 ? width - 0.7 : width;
    pen.fillStyle = fill;
    pen.fillRect(x, y, inner, FLAME_ROW - 1);
    if (!this.profile.scale && this.profile.hasWaits) {
      const [runnable, blocked] = [2, 3].map((i) => (frame.amount[i] * inner) / frame.amount[0]);
      pen.fillStyle = kindColour("blocked");
      pen.fillRect(x, y + FLAME_ROW - 3, blocked, 2);
      pen.fillStyle = kindColour("runnable");
      pen.fillRect(x + blocked, y + FLAME_ROW - 3, runnable, 2);
    }
    const room = Math.floor((width - 7) / characterWidth);
    if (room < 3) return;
    pen.fillStyle = ink;
    pen.fillText(cutText(label.name, room), x + 4, y + FLAME_ROW / 2 - 1, width - 7);
  }

  legendEntries() {
    if (!this.profile.scale) {
      const kinds = new Set(this.profile.labels.map(({ kind }) => kind));
      return DATA.kinds.filter((kind) => kinds.has(kind)).map((kind) => [kindColour(kind), kind]);
    }
    const same = address.get("inverted") ? "alike (noise is not tested here)" : "within noise";
    const changes = { new: [0, 1], grew: [1, 2], [same]: [1, 1], shrank: [2, 1], gone: [1, 0] };
    return Object.entries(changes).map(([name, [before, after]]) => [
      DATA.palette[changeColour(before, after)][0],
      name,
    ]);
  }

  drawTools() {
    const inverted = Boolean(address.get("inverted"));
    const reset = () => address.change({ zoom: "" });
    this.tools.replaceChildren(
      element("h2", {}, inverted ? "Leaves first" : "Callers first"),
      legend(this.legendEntries()),
      element("span", { class: "grow" }),
      element("button", { id: "reset", disabled: !this.zoomed.parent, click: reset }, "Reset zoom"),
      element(
        "button",
        { id: "invert", "aria-pressed": `${inverted}`, click: invertFlame },
        "Invert",
      ),
    );
  }

  draw() {
    const width = this.canvas.clientWidth;
    const found = this.search(address.get("search"));
    const callerRows = this.layOut(width);
    const rows = this.boxes[this.boxes.length - 1].row + 1;
    const pen = prepareCanvas(this.canvas, width, Math.max(rows, 8) * FLAME_ROW);
    const characterWidth = pen.measureText("m").width;
    for (const box of this.sums.weight ? this.boxes : []) {
      if (found) pen.globalAlpha = found.labels[box.frame.label] ? 1 : 0.28;
      else pen.globalAlpha = box.row < callerRows ? 0.6 : 1;
      this.drawBox(pen, box, characterWidth);
    }
    const current = this.boxes.find((box) => box.frame === this.cursor);
    if (current) {
      Object.assign(pen, { globalAlpha: 1, lineWidth: 2, strokeStyle: themeColour("ink") });
      pen.strokeRect(current.x + 1, current.row * FLAME_ROW + 1, current.width - 2, FLAME_ROW - 3);
    } else this.cursor = undefined;
    const parts = this.describe(this.cursor ?? this.zoomed);
    if (found) parts.unshift(`Matched ${this.describeAmount(found.amount)}`);
    if (rows >= FLAME_MOST_ROWS) parts.push("zoom into the last row to go deeper");
    this.status.textContent = this.sums.weight
      ? parts.join(" · ")
      : "No samples match the filters.";
  }

  update() {
    this.zoomed = this.findZoomed();
    this.drawTools();
    this.draw();
  }
}

/** @param {string} kind */
function kindColour(kind) {
  return DATA.palette[DATA.kinds.indexOf(kind) * DATA.shades][0];
}

function invertFlame() {
  address.change({ inverted: address.get("inverted") ? "" : "1", zoom: "" });
}
