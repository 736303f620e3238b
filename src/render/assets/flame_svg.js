// Zoom and search for the flame graph's SVG: it redraws the picture from the whole tree.

/**
 * @typedef {object} SvgData
 * @property {number} margin
 * @property {number} top
 * @property {number} footer
 * @property {number} row
 * @property {number} rows
 * @property {number} characterWidth
 * @property {boolean} hanging
 * @property {number} blocked index in the palette
 * @property {number} runnable index in the palette
 * @property {string} unit
 * @property {[string, string][]} palette fill and ink
 * @property {[string, string][]} labels name and module
 * @property {number[][]} nodes each before its subtrees: depth, label, colour, weight, then as far
 *   as needed samples, runnable, blocked, before, after
 */

/**
 * @typedef {object} SvgNode
 * @property {SvgNode | undefined} parent
 * @property {SvgNode[]} children
 * @property {number} depth
 * @property {number} label
 * @property {number} colour
 * @property {number} weight
 * @property {number[]} extra
 * @property {number} matched the weight of its stacks that match the search, here or further down
 */

class SvgFlameGraph {
  /** @param {SvgData} data */
  constructor(data) {
    this.data = data;
    this.svg = document.documentElement;
    this.frames = /** @type {Element} */ (document.getElementById("frames"));
    this.nodes = SvgFlameGraph.link(data.nodes);
    this.root = this.zoomed = this.nodes[0];
    /** @type {boolean[] | undefined} by label */
    this.matches = undefined;
    /** @type {WeakMap<Element, SvgNode>} */
    this.drawn = new WeakMap();
    this.details = this.add(this.svg, "text", { id: "details", class: "quiet", x: data.margin });
    this.holder = this.add(this.svg, "foreignObject", { y: 6, width: 520, height: 34 });
    const controls = this.addHtml(this.holder, "div", { id: "controls" });
    this.matched = this.addHtml(controls, "span", { id: "matched", role: "status" });
    this.input = /** @type {HTMLInputElement} */ (
      this.addHtml(controls, "input", { id: "search", placeholder: "Search  /", type: "search" })
    );
    this.reset = this.addHtml(controls, "button", { id: "reset" });
    this.reset.textContent = "Reset zoom";
    this.listen();
    this.draw();
  }

  /** @param {number[][]} rows */
  static link(rows) {
    /** @type {SvgNode[]} */
    const path = [];
    return rows.map(([depth, label, colour, weight, ...extra]) => {
      const parent = path[depth - 1];
      path[depth] = { parent, children: [], depth, label, colour, weight, extra, matched: 0 };
      parent?.children.push(path[depth]);
      return path[depth];
    });
  }

  /**
   * @param {Element} parent
   * @param {string} tag
   * @param {Record<string, string | number>} attributes
   */
  add(parent, tag, attributes, namespace = "http://www.w3.org/2000/svg") {
    const element = document.createElementNS(namespace, tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
    return parent.appendChild(element);
  }

  /** @type {SvgFlameGraph["add"]} */
  addHtml(parent, tag, attributes) {
    return this.add(parent, tag, attributes, "http://www.w3.org/1999/xhtml");
  }

  listen() {
    const nodeAt = (/** @type {Event} */ event) =>
      this.drawn.get(/** @type {Element} */ (event.target).closest("g") ?? this.svg);
    this.frames.addEventListener("click", (event) => this.zoom(nodeAt(event) ?? this.zoomed));
    this.frames.addEventListener("mouseover", (event) => {
      const node = nodeAt(event);
      this.details.textContent = node ? this.describe(node).join(" · ") : "";
    });
    this.reset.addEventListener("click", () => this.zoom(this.root));
    this.input.addEventListener("input", () => this.search());
    addEventListener("resize", () => this.draw());
    addEventListener("keydown", (event) => {
      const findKey = event.key === "f" && (event.ctrlKey || event.metaKey);
      if (findKey || (event.key === "/" && event.target !== this.input)) {
        event.preventDefault();
        this.input.focus();
      } else if (event.key === "Escape") {
        this.input.value = "";
        this.zoomed = this.root;
        this.search();
      }
    });
  }

  /** @param {SvgNode} node */
  zoom(node) {
    this.zoomed = node;
    this.draw();
  }

  search() {
    const test = nameMatcher(this.input.value);
    const matches = this.data.labels.map(([name], label) => label > 0 && test(name));
    this.matches = this.input.value ? matches : undefined;
    for (const node of this.nodes) node.matched = 0;
    for (let i = this.nodes.length - 1; i > 0; i--) {
      const node = this.nodes[i];
      if (matches[node.label]) node.matched = node.weight;
      if (node.parent) node.parent.matched += node.matched;
    }
    this.draw();
  }

  /** @param {SvgNode} node */
  describe(node) {
    const { unit, labels } = this.data;
    const [samples = 0, runnable = 0, blocked = 0, before, after] = node.extra;
    const [name, module] = labels[node.label];
    const lines = [module ? `${name} in ${module}` : name];
    if (before !== undefined) return [...lines, formatChange(before, after, unit)];
    lines.push(`${formatWeight(node.weight, unit)}, ${formatShare(node.weight, this.root.weight)}`);
    if (unit !== "samples") lines.push(formatWeight(samples, "samples"));
    if (runnable || blocked) {
      const states = { running: node.weight - runnable - blocked, runnable, blocked };
      for (const [state, weight] of Object.entries(states))
        if (weight) lines.push(`${formatWeight(weight, unit)} ${state}`);
    }
    return lines;
  }

  /**
   * The zoomed frame, its callers, and the frames below it that are wide enough to see.
   * @param {number} width
   */
  layOut(width) {
    const scale = width / this.zoomed.weight;
    const boxes = this.zoomed.weight ? [{ node: this.zoomed, x: this.data.margin, width }] : [];
    for (const box of boxes) {
      let x = box.x;
      for (const node of box.node.children) {
        if (node.weight * scale >= 0.25) boxes.push({ node, x, width: node.weight * scale });
        x += node.weight * scale;
      }
    }
    for (let node = this.zoomed.parent; node; node = node.parent)
      boxes.push({ node, x: this.data.margin, width });
    return boxes;
  }

  /**
   * @param {{node: SvgNode, x: number, width: number}} box
   * @param {number} y
   */
  drawFrame({ node, x, width }, y) {
    const { palette, row, labels, characterWidth } = this.data;
    const found = this.matches?.[node.label] ? "match" : "faded";
    const place = node.depth < this.zoomed.depth ? "above" : "";
    const group = this.add(this.frames, "g", { class: this.matches ? found : place });
    this.drawn.set(group, node);
    this.add(group, "title", {}).textContent = this.describe(node).join("\n");
    const [fill, ink] = palette[node.colour];
    this.add(group, "rect", {
      x,
      y,
      width: width > 3 ? width - 0.6 : width,
      height: row - 1,
      fill,
    });
    const [, runnable = 0, blocked = 0] = node.extra.map((part) => (part * width) / node.weight);
    for (const [start, length, colour] of [
      [x, blocked, this.data.blocked],
      [x + blocked, runnable, this.data.runnable],
    ]) {
      const bar = { x: start, y: y + row - 4, width: length, height: 3, fill: palette[colour][0] };
      if (length >= 1) this.add(group, "rect", bar);
    }
    const room = Math.floor((width - 6) / characterWidth);
    if (room < 3) return;
    const text = this.add(group, "text", { x: x + 3, y: y + 11, fill: ink });
    text.textContent = cutText(labels[node.label][0], room);
  }

  draw() {
    const { margin, top, footer, row, hanging, unit } = this.data;
    const width = Math.max(900, innerWidth - 16);
    const boxes = this.layOut(width - 2 * margin);
    const rows = boxes.reduce((most, box) => Math.max(most, box.node.depth + 1), this.data.rows);
    const height = top + rows * row + footer;
    this.svg.setAttribute("width", `${width}`);
    this.svg.setAttribute("height", `${height}`);
    this.svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    this.holder.setAttribute("x", `${width - 520 - margin}`);
    this.details.setAttribute("y", `${height - 10}`);
    this.reset.toggleAttribute("disabled", this.zoomed === this.root);
    const { matched, weight, extra } = this.root;
    const amount = extra.length > 3 ? "" : `${formatWeight(matched, unit)}, `;
    this.matched.textContent = this.matches
      ? `Matched ${amount}${formatShare(matched, weight)}`
      : "";
    this.frames.replaceChildren();
    for (const box of boxes)
      this.drawFrame(box, top + row * (hanging ? box.node.depth : rows - 1 - box.node.depth));
  }
}

new SvgFlameGraph(JSON.parse(document.getElementById("data")?.textContent ?? ""));
