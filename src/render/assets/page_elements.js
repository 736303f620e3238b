// Small pieces of the page. Text from the data only ever becomes a text node or an attribute.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | ((event: any) => void)>} attributes a function
 *   listens for the event of that name
 * @param {(Node | string | false | undefined)[]} children
 */
function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name, value);
    else if (value !== false) made.setAttribute(name, `${value}`);
  }
  for (const child of children) if (child) made.append(child);
  return made;
}

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @template Result
 * @param {() => Result} make
 */
function once(make) {
  /** @type {Result | undefined} */
  let result;
  return () => (result ??= make());
}

/**
 * Runs `make` again only when an argument differs from the last call's.
 * @template {any[]} Arguments
 * @template Result
 * @param {(...values: Arguments) => Result} make
 * @returns {(...values: Arguments) => Result}
 */
function whenChanged(make) {
  /** @type {{values: Arguments, result: Result} | undefined} */
  let last;
  return (...values) => {
    if (!last || values.some((value, i) => value !== last?.values[i]))
      last = { values, result: make(...values) };
    return last.result;
  };
}

/** @param {string} name */
function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/**
 * Clears a canvas, and sizes it to its place on the page and the screen's density.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
function prepareCanvas(canvas, width, height) {
  canvas.style.height = `${height}px`;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${themeColour("code")}`;
  pen.textBaseline = "middle";
  return pen;
}

/**
 * @param {string[] | undefined} lines none hides it
 * @param {MouseEvent} [event]
 */
function showTooltip(lines, event) {
  const tooltip = byId("tooltip");
  tooltip.hidden = !lines;
  if (!lines || !event) return;
  tooltip.replaceChildren(...lines.map((line) => element("div", {}, cutText(line, 600))));
  tooltip.style.left = "0";
  const { offsetWidth, offsetHeight } = tooltip;
  const fitsBelow = event.clientY + 24 + offsetHeight < innerHeight;
  tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - offsetWidth - 24))}px`;
  tooltip.style.top = `${fitsBelow ? event.clientY + 18 : event.clientY - offsetHeight - 10}px`;
}

/** @param {string[][]} entries each a colour and a name */
function legend(entries) {
  const items = entries.map(([colour, name]) =>
    element("span", {}, element("i", { class: "swatch", style: `background:${colour}` }), name),
  );
  return element("span", { class: "legend" }, ...items);
}

/** @param {number} bytes */
function formatBytes(bytes) {
  const step = Math.min(4, Math.floor(Math.log2(Math.abs(bytes) + 0.5) / 10));
  if (step <= 0) return `${formatCount(bytes)} B`;
  return `${formatCount(bytes / 1024 ** step)} ${"KMGT"[step - 1]}iB`;
}

/** @param {Cell} cell */
function formatCell([kind, value]) {
  if (value === null) return "–";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (Array.isArray(value)) return value.join(" › ");
  if (kind === "ns") return formatDuration(value);
  if (kind === "bytes") return formatBytes(value);
  if (kind === "share") return formatShare(value, 1);
  return kind === "real" ? formatCount(value) : `${value}`;
}

/**
 * @typedef {object} TableOptions
 * @property {string} id under which the address keeps its order
 * @property {Column[]} columns
 * @property {Cell[][]} rows
 * @property {number} [sorted] the column to sort by, downwards, until the reader chooses
 * @property {number} [limit] the rows to show at first
 * @property {(row: number) => void} [open]
 * @property {number} [chosen]
 */

/**
 * @param {Cell} cell
 * @param {Column} column
 */
function tableCell(cell, column) {
  const [kind, value] = cell;
  const text = formatCell(cell);
  if (column.key === "link" && value) {
    const href = `./${text.split("/").map(encodeURIComponent).join("/")}`;
    return element("td", { class: "text" }, element("a", { href }, text));
  }
  if (kind === "share")
    return element("td", { class: "number share", style: `--share:${100 * value}%` }, text);
  const isNumber = kind || value === null;
  return element("td", isNumber ? { class: "number" } : { class: "text", title: text }, text);
}

/**
 * @param {TableOptions} table
 * @param {number} row
 */
function tableRow({ id, columns, rows, open, chosen }, row) {
  const cells = rows[row].map((cell, i) => tableCell(cell, columns[i]));
  if (!open) return element("tr", {}, ...cells);
  const name = cells.find((cell) => cell.className === "text") ?? cells[0];
  name.replaceChildren(element("button", { id: `${id}-${row}`, class: "plain" }, name.textContent));
  const attributes = { class: row === chosen ? "opens chosen" : "opens", click: () => open(row) };
  return element("tr", attributes, ...cells);
}

/** @param {TableOptions} table */
function sortableTable(table) {
  const { id, columns, rows, sorted = -1, limit = 100 } = table;
  // The column, counted from 1; negative for downwards.
  const choice = Number(address.get(`sort-${id}`)) || -(sorted + 1);
  const by = Math.abs(choice) - 1;
  const order = [...rows.keys()];
  if (columns[by]) {
    const keys = rows.map((row) => row[by][1] ?? -Infinity);
    order.sort(
      (a, b) => Math.sign(choice) * (Number(keys[a] > keys[b]) - Number(keys[a] < keys[b])),
    );
  }
  const headings = columns.map(({ heading }, i) => {
    const numeric = rows.some((row) => row[i][0]);
    const next = i === by ? -choice : (i + 1) * (numeric ? -1 : 1);
    const click = () => address.change({ [`sort-${id}`]: `${next}` });
    return element(
      "th",
      {
        class: numeric && "number",
        "aria-sort": i === by && (choice < 0 ? "descending" : "ascending"),
      },
      element("button", { id: `${id}-heading-${i}`, class: "plain", click }, heading),
    );
  });
  const body = element("tbody");
  const more = element("button", { click: () => showRows(1000) });
  const showRows = (/** @type {number} */ count) => {
    for (const row of order.splice(0, count)) body.append(tableRow(table, row));
    more.textContent = `Show more (${formatCount(order.length)} left)`;
    more.hidden = !order.length;
  };
  showRows(limit);
  const head = element("thead", {}, element("tr", {}, ...headings));
  return element("div", { class: "scroll" }, element("table", { id }, head, body), more);
}

/** @param {string[]} headings */
function columnsOf(...headings) {
  return headings.map((heading) => ({ key: "", heading }));
}

/**
 * A menu whose choice lives in the address; nothing if there is nothing to choose.
 * @param {string} key
 * @param {string[][]} choices each a value and its text
 * @param {number} [fewest] choices worth a menu; "all" and a single thing are not
 */
function choiceMenu(key, choices, fewest = 3) {
  if (choices.length < fewest) return undefined;
  const options = choices.map(([value, text]) =>
    element("option", { value, selected: value === address.get(key) }, cutText(text, 80)),
  );
  const change = () => address.change({ [key]: menu.value, ...(key === "event" && { zoom: "" }) });
  const menu = element("select", { id: key, "aria-label": key, change }, ...options);
  return menu;
}
