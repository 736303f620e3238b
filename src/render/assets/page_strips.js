// Strips that share the time axis. Dragging across any of them chooses a range.

/**
 * @typedef {object} Strip
 * @property {Node | string} name
 * @property {number} height
 * @property {boolean} [apart] starts a group
 * @property {(pen: CanvasRenderingContext2D, x: (time: number) => number) => void} draw
 * @property {(spot: Spot) => string[] | undefined} [describe]
 * @property {(spot: Spot) => void} [click]
 */

/** @typedef {{time: number, y: number, timePerPixel: number}} Spot */

/** @returns {Strip} */
function axisStrip() {
  return {
    name: "",
    height: 18,
    draw(pen, x) {
      const least = (DATA.duration * 100) / x(DATA.duration);
      const power = 10 ** Math.floor(Math.log10(least));
      const step = power * ([1, 2, 5].find((times) => power * times >= least) ?? 10);
      pen.fillStyle = themeColour("quiet");
      for (let time = 0; time <= DATA.duration; time += step) {
        const text = step >= 1e8 ? `${time / 1e9} s` : `${time / 1e6} ms`;
        pen.fillRect(x(time), 0, 1, 14);
        if (x(time) + 4 + pen.measureText(text).width < x(DATA.duration))
          pen.fillText(text, x(time) + 4, 10);
      }
    },
  };
}

/** @returns {Strip} */
function phaseStrip() {
  const phaseAt = (/** @type {number} */ time) =>
    DATA.phases.find(({ start, end }) => time >= start && time <= end);
  return {
    name: element("span", { class: "quiet" }, "phase"),
    height: 19,
    draw(pen, x) {
      const [paper, ink] = [themeColour("chosen"), themeColour("ink")];
      for (const { name, start, end } of DATA.phases) {
        const width = x(end) - x(start);
        pen.fillStyle = paper;
        pen.fillRect(x(start), 0, width - 1, 16);
        pen.fillStyle = ink;
        if (width > 30) pen.fillText(cutText(name, Math.floor(width / 7) - 1), x(start) + 4, 8.5);
      }
    },
    describe({ time }) {
      const phase = phaseAt(time);
      return phase && [phase.name, formatDuration(phase.end - phase.start)];
    },
    click({ time }) {
      const phase = phaseAt(time);
      if (phase) address.setRange({ from: phase.start, to: phase.end });
    },
  };
}

class StripsCard {
  /**
   * @param {string} title
   * @param {Strip[]} strips
   * @param {number} grain what a dragged range is rounded to
   * @param {(Node | undefined)[]} tools
   */
  constructor(title, strips, grain, ...tools) {
    this.grain = grain;
    this.strips = [...(DATA.phases.length ? [phaseStrip()] : []), ...strips, axisStrip()];
    this.canvases = this.strips.map(() => element("canvas"));
    /** @type {number | undefined} */
    this.pressedAt = undefined;
    this.veils = [element("div"), element("div")];
    this.brush = element("div", { class: "brush" }, ...this.veils);
    this.listen();
    this.edges = ["from", "to"].map((key) => {
      const change = (/** @type {any} */ event) => address.change({ [key]: event.target.value });
      return element("input", { id: key, type: "number", min: 0, step: "any", change });
    });
    this.clear = element("button", { id: "whole", click: () => address.setRange() }, "Whole time");
    const rows = this.strips.map(({ name, apart }, i) => {
      const heading = typeof name === "string" ? element("span", { title: name }, name) : name;
      return element("div", { class: apart ? "strip apart" : "strip" }, heading, this.canvases[i]);
    });
    const toolbar = element(
      "div",
      { class: "tools small" },
      element("h2", {}, title),
      ...tools,
      element("span", { class: "grow" }),
      element("label", { class: "quiet" }, "Drag, or from ", this.edges[0]),
      element("label", { class: "quiet" }, "to ", this.edges[1], " s"),
      this.clear,
    );
    const body = element("div", { class: "strips" }, ...rows, this.brush);
    this.element = element("div", { class: "card" }, toolbar, body);
    this.draw = whenChanged((/** @type {number} */ width, /** @type {unknown} */ theme) => {
      const x = (/** @type {number} */ time) => (time * width) / DATA.duration;
      this.strips.forEach((strip, i) =>
        strip.draw(prepareCanvas(this.canvases[i], width, strip.height), x),
      );
      return theme;
    });
  }

  /** @param {number} clientX */
  timeAt(clientX) {
    const { left, width } = this.brush.getBoundingClientRect();
    return DATA.duration * Math.max(0, Math.min(1, (clientX - left) / width));
  }

  /** @param {MouseEvent} event */
  spotAt({ clientX, clientY }) {
    const places = this.canvases.map((canvas) => canvas.getBoundingClientRect());
    const i = places.findIndex(({ top, bottom }) => clientY >= top && clientY <= bottom + 1);
    if (i < 0) return undefined;
    const timePerPixel = DATA.duration / places[i].width;
    return {
      strip: this.strips[i],
      time: this.timeAt(clientX),
      y: clientY - places[i].top,
      timePerPixel,
    };
  }

  /** @param {MouseEvent} event */
  draggedRange({ clientX }) {
    if (this.pressedAt === undefined || Math.abs(clientX - this.pressedAt) < 4) return undefined;
    const from = Math.floor(this.timeAt(Math.min(clientX, this.pressedAt)) / this.grain);
    const to = Math.floor(this.timeAt(Math.max(clientX, this.pressedAt)) / this.grain) + 1;
    return { from: from * this.grain, to: to * this.grain };
  }

  listen() {
    this.brush.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      this.pressedAt = event.clientX;
      this.brush.setPointerCapture(event.pointerId);
    });
    this.brush.addEventListener("pointermove", (event) => {
      const range = this.draggedRange(event);
      const spot = this.spotAt(event);
      if (range) this.showRange(range);
      showTooltip(
        range ? [formatDuration(range.to - range.from)] : spot?.strip.describe?.(spot),
        event,
      );
    });
    this.brush.addEventListener("pointerup", (event) => {
      const range = this.draggedRange(event);
      const spot = this.spotAt(event);
      if (range) address.setRange(range);
      else if (spot && this.pressedAt !== undefined) spot.strip.click?.(spot);
    });
    this.brush.addEventListener("lostpointercapture", () => (this.pressedAt = undefined));
    this.brush.addEventListener("pointerleave", () => showTooltip(undefined));
  }

  /** @param {TimeRange} [range] */
  showRange(range) {
    const lengths = range ? [range.from, DATA.duration - range.to] : [];
    this.veils.forEach((veil, i) => {
      veil.hidden = !range;
      veil.style.width = `${Math.max(0, Math.min(100, (100 * lengths[i]) / DATA.duration))}%`;
    });
  }

  update() {
    this.showRange(address.range());
    this.clear.disabled = !address.range();
    for (const edge of this.edges) edge.value = address.get(edge.id);
    this.edges[0].placeholder = "0";
    this.edges[1].placeholder = `${Number((DATA.duration / 1e9).toPrecision(4))}`;
    this.draw(this.brush.clientWidth, document.documentElement.dataset.theme);
  }
}

/** @param {ArrayLike<number>} values */
function greatest(values) {
  let most = 0;
  for (let i = 0; i < values.length; i++) most = Math.max(most, values[i]);
  return most;
}

/**
 * A counter or a metric. A point's value holds since the point before it.
 * @param {SeriesBlock} block
 * @returns {Strip}
 */
function seriesStrip({ title, name, kind, points }) {
  const top = greatest(points.map(([, value]) => value ?? 0)) || 1;
  const heading = name && name !== title ? `${title}: ${name}` : title;
  const mean = () => {
    const range = address.range() ?? { from: 0, to: Infinity };
    let [sum, length] = [0, 0];
    points.forEach(([end, value], i) => {
      const overlap = Math.min(end, range.to) - Math.max(points[i - 1]?.[0] ?? end, range.from);
      if (value !== null && overlap > 0) [sum, length] = [sum + value * overlap, length + overlap];
    });
    return formatCell([kind, length ? sum / length : null]);
  };
  const summary = element("div", { class: "quiet" }, `mean over time ${mean()}`);
  return {
    name: element("div", { title: heading }, heading, summary),
    height: 56,
    apart: true,
    draw(pen, x) {
      pen.fillStyle = themeColour("line");
      pen.fillRect(0, 55, x(DATA.duration), 1);
      pen.fillStyle = themeColour("accent");
      points.forEach(([end, value], i) => {
        if (value === null) return;
        const [left, height] = [Math.round(x(points[i - 1]?.[0] ?? end)), (40 * value) / top];
        pen.globalAlpha = 0.16;
        pen.fillRect(left, 55 - height, Math.round(x(end)) - left, height);
        pen.globalAlpha = 1;
        pen.fillRect(left, 54 - height, Math.max(1, Math.round(x(end)) - left), 2);
      });
      pen.fillStyle = themeColour("quiet");
      pen.fillText(`peak ${formatCell([kind, top])}`, 2, 6);
    },
    describe({ time }) {
      const point = points.find(([end], i) => i > 0 && end >= time);
      return (
        point && [heading, `${formatCell([kind, point[1]])} up to ${formatDuration(point[0])}`]
      );
    },
  };
}
