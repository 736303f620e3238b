// Puts the page together: which views exist, and what each shows for the present address.

const VIEW_FLAME = "Flame graph";
const VIEW_FUNCTIONS = "Functions";
const VIEW_CALLS = "Calls";
const VIEW_SCHEDULER = "Scheduler";

/** A part of a view. It is updated once it is in the document, and so has a width. */
/** @typedef {{element: HTMLElement, update?: () => void}} Panel */

/**
 * @param {Block} block
 * @param {number} index
 * @returns {Panel[]}
 */
function blockPanels(block, index) {
  const card = (/** @type {(Node | string)[]} */ ...content) => [
    { element: element("div", { class: "card" }, ...content) },
  ];
  if (block.type === "text") return card(block.text);
  if (block.type === "picture") {
    const src = `data:image/svg+xml,${encodeURIComponent(block.svg)}`;
    return card(element("img", { class: "picture", alt: block.title, src }));
  }
  if (block.type !== "table") return [];
  const query = address.get("search");
  const test = nameMatcher(query);
  const rows = block.rows.filter(
    (row) => !query || row.some(([, value]) => typeof value === "string" && test(value)),
  );
  const title = address.range() ? `${block.title}, over the whole time` : block.title;
  const table = sortableTable({ id: `table${index}`, columns: block.columns, rows, limit: 25 });
  return card(element("h2", {}, title), table);
}

/**
 * Each thread's time in each state, within the range.
 * @param {Profile} states
 * @returns {Panel}
 */
function statesPanel(states) {
  const sums = new Sums(states, states.partTest(address.get("thread") || "*", ""), address.range());
  const amounts = new Float64Array(states.threads.length * AMOUNT_SIZE);
  states.parts.threads.forEach((thread, part) => addAmount(amounts, thread, sums.parts, part));
  const rows = states.threads.flatMap(({ name, id }, thread) => {
    const [all, , runnable, blocked] = amounts.subarray(
      thread * AMOUNT_SIZE,
      (thread + 1) * AMOUNT_SIZE,
    );
    /** @type {Cell[]} */
    const row = [
      ["", `${name} ${id}`],
      ["ns", all - runnable - blocked],
      ["ns", runnable],
      ["ns", blocked],
    ];
    return all ? [row] : [];
  });
  const columns = columnsOf("Thread", "Running", "Runnable", "Blocked");
  const table = sortableTable({ id: "states", columns, rows, sorted: 2, limit: 12 });
  return {
    element: element("div", { class: "card" }, element("h2", {}, "In the selection"), table),
  };
}

class Views {
  /**
   * @param {Profile[]} profiles
   * @param {Latencies | undefined} latencies
   * @param {Profile | undefined} states
   */
  constructor(profiles, latencies, states) {
    this.states = states;
    this.profiles = profiles;
    this.latencies = latencies;
    this.calls = latencies && new CallsView(latencies);
    const own = profiles.length
      ? [VIEW_FLAME, VIEW_FUNCTIONS].slice(0, profiles[0].scale ? 1 : 2)
      : [];
    const titles = [...own, ...DATA.blocks.map(({ view }) => view)];
    this.titles = [...new Set([DATA.firstView, ...titles])].filter((title) =>
      titles.includes(title),
    );
    /** @type {Panel[]} */
    this.panels = [];
    this.search = element("input", {
      id: "search",
      type: "search",
      placeholder: "Search  /",
      "aria-label": "Search names, by text or regular expression",
      input: () => address.change({ search: this.search.value }, Boolean(address.get("search"))),
    });
    this.menus = element("span", { style: "display:contents" });
    byId("filters").append(this.menus, this.search);
    this.sums = whenChanged(
      /** @type {(profile: Profile, thread: string, phase: string, from: string, to: string) => Sums} */
      (profile, thread, phase, from, to) =>
        new Sums(
          profile,
          profile.partTest(thread, phase),
          profile.timed ? parseRange(from, to) : undefined,
        ),
    );
    this.timeline = whenChanged(
      /** @type {(profile: Profile, thread: string, phase: string) => ProfileTimeline} */
      (profile, thread, phase) => new ProfileTimeline(profile, thread, phase),
    );
    this.flame = whenChanged((/** @type {Sums} */ sums) => new FlameView(sums));
    this.functions = whenChanged((/** @type {Sums} */ sums) => new FunctionsView(sums));
  }

  profile() {
    return this.profiles.find(({ event }) => event === address.get("event")) ?? this.profiles[0];
  }

  profileMenus() {
    const { threads, idleThreads, phases, scale } = this.profile();
    /** @type {Map<string, number>} */
    const namesakes = new Map();
    for (const { name } of threads) namesakes.set(name, (namesakes.get(name) ?? 0) + 1);
    const groups = [...namesakes].filter(
      ([name, count]) => name && count > 1 && namesakes.size > 1,
    );
    const named = phases.filter(Boolean);
    return [
      choiceMenu(
        "event",
        this.profiles.map(({ event }) => [event, event]),
        2,
      ),
      choiceMenu("thread", [
        ...(idleThreads.size
          ? [
              ["", `Working threads (${idleThreads.size} idle left out)`],
              ["*", "All threads"],
            ]
          : [["", "All threads"]]),
        ...groups.map(([name, count]) => [name, `${name} (${count} threads)`]),
        ...threads.map(({ name, id }) => (id ? [`${id}`, `${name} ${id}`] : [name, name])),
      ]),
      !scale && named.length > 0 && phases.length > 1
        ? choiceMenu("phase", [["", "All phases"], ...named.map((name) => [name, name])], 2)
        : undefined,
    ];
  }

  /** @param {string} title */
  profilePanels(title) {
    const profile = this.profile();
    const [thread, phase, from, to, query] = ["thread", "phase", "from", "to", "search"].map(
      (key) => address.get(key),
    );
    const sums = this.sums(profile, thread, phase, from, to);
    const main = title === VIEW_FLAME ? this.flame(sums) : this.functions(sums);
    return profile.timed && DATA.duration
      ? [this.timeline(profile, thread, phase).card(query), main]
      : [main];
  }

  /** @param {string} title */
  contents(title) {
    /** @type {Panel[]} */
    const panels = [];
    /** @type {(HTMLElement | undefined)[]} */
    const menus = [];
    if (this.profiles.length && (title === VIEW_FLAME || title === VIEW_FUNCTIONS)) {
      panels.push(...this.profilePanels(title));
      menus.push(...this.profileMenus());
    } else if (title === VIEW_CALLS && this.calls) {
      if (DATA.duration) panels.push(this.calls.plot(address.get("name")));
      panels.push(this.calls);
      const names = this.calls.latencies.names().map((name) => [name, name]);
      menus.push(choiceMenu("name", [["", "All calls"], ...names]));
    } else if (title === VIEW_SCHEDULER && this.states) {
      panels.push(new ProfileTimeline(this.states, "", "").makeCard(address.get("search"), true));
      const { thread, from, to } = Object.fromEntries(address.values);
      if (thread || from || to) panels.push(statesPanel(this.states));
    }
    const series = DATA.blocks.flatMap((block) =>
      block.view === title && block.type === "series" ? [seriesStrip(block)] : [],
    );
    if (series.length && DATA.duration) panels.push(new StripsCard("Over time", series, 1000));
    panels.push(
      ...DATA.blocks.flatMap((block, i) => (block.view === title ? blockPanels(block, i) : [])),
    );
    return { panels, menus };
  }

  /** @param {string} current */
  showTabs(current) {
    const tabs = this.titles.map((title) => {
      const tab = linkTo({ view: viewKey(title) }, title);
      tab.id = `tab-${viewKey(title)}`;
      tab.ariaCurrent = `${title === current}`;
      return tab;
    });
    byId("tabs").replaceChildren(...tabs);
  }

  show() {
    const focused = document.activeElement?.id;
    const title = this.titles.find((own) => viewKey(own) === address.get("view")) ?? this.titles[0];
    const { panels, menus } = this.contents(title);
    // Holding the height keeps the page from jumping while a view is replaced by a shorter one.
    byId("views").style.minHeight =
      `${innerHeight - byId("views").getBoundingClientRect().top - 40}px`;
    showTheme();
    showTooltip(undefined);
    this.showTabs(title);
    this.menus.replaceChildren(...menus.map((menu) => menu ?? ""));
    this.search.value = address.get("search");
    this.search.hidden = !this.titles.length;
    if (panels.length !== this.panels.length || panels.some((panel, i) => panel !== this.panels[i]))
      byId("views").replaceChildren(...panels.map((panel) => panel.element));
    this.panels = panels;
    for (const panel of panels) panel.update?.();
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const typing =
      event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const view = this.titles[Number(event.key) - 1];
    if (event.key === "Escape") {
      const key = ["search", "zoom"].find((own) => address.get(own));
      if (byId("keys").matches(":popover-open")) return;
      if (key) address.change({ [key]: "" });
      else if (address.range()) address.setRange();
      this.search.blur();
    } else if (typing) return;
    else if (event.key === "/") this.search.focus();
    else if (event.key === "i") invertFlame();
    else if (event.key === "t") switchTheme();
    else if (view) address.change({ view: viewKey(view) });
    else return;
    event.preventDefault();
  }
}

function isDark() {
  const theme = address.get("theme");
  return theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
}

function showTheme() {
  document.documentElement.dataset.theme = isDark() ? "dark" : "light";
  byId("theme").textContent = isDark() ? "Light" : "Dark";
}

function switchTheme() {
  address.change({ theme: isDark() ? "light" : "dark" }, true);
}

async function loadViews() {
  const load = async (/** @type {PackedProfile} */ packed) =>
    new Profile(packed, await unpack(packed.packed, packed.columnWidth));
  const states = DATA.blocks.find((block) => block.type === "states");
  const counts = DATA.blocks.find((block) => block.type === "latencies");
  const slow = DATA.blocks.find((block) => block.type === "slow");
  const unpacked = counts && (await unpack(counts.packed, counts.columnWidth));
  const latencies = counts || slow ? new Latencies(counts, unpacked, slow) : undefined;
  return new Views(
    await Promise.all(DATA.profiles.map(load)),
    latencies,
    states && (await load(states)),
  );
}

/** @type {Views | undefined} */
let views;

async function startPage() {
  if (DATA.inverted && !location.hash) address.change({ inverted: "1" }, true);
  showTheme();
  showSummary();
  const loaded = (views = await loadViews());
  address.onChange = () => loaded.show();
  addEventListener("resize", address.onChange);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", address.onChange);
  addEventListener("keydown", (event) => loaded.onKey(event));
  byId("theme").addEventListener("click", switchTheme);
  loaded.show();
  document.body.dataset.ready = `${performance.now()}`;
}
