// A profile over time: a heat map of its heaviest functions, and the states of its threads.

const TIMELINE_FUNCTIONS = 5;
const TIMELINE_THREADS = 6;
const SCHEDULER_THREADS = 20;
const STATES = ["running", "runnable", "blocked"];

class ProfileTimeline {
  /**
   * @param {Profile} profile
   * @param {string} thread
   * @param {string} phase
   */
  constructor(profile, thread, phase) {
    const { cells, parts } = profile;
    this.profile = profile;
    this.chosen = profile.partTest(thread, phase);
    this.inPhase = profile.partTest("*", phase);
    const columns = Math.floor(DATA.duration / cells.width) + 1;
    const samples = profile.hasWaits
      ? Infinity
      : parts.samples.reduce((sum, more) => sum + more, 0);
    /** Columns to a place: with only a few samples in each, the map would show their noise. */
    this.group = Math.ceil(columns / Math.max(24, Math.min(200, samples / 16)));
    this.width = cells.width * this.group;
    this.places = Math.ceil(columns / this.group);
    this.functionRows = once(() =>
      this.gather(
        (part) => (this.chosen(part) ? profile.programFunction(parts.leaves[part]) : -1),
        TIMELINE_FUNCTIONS,
        () => 1,
      ),
    );
    this.threadRows = whenChanged((/** @type {string} */ query, /** @type {number} */ count) => {
      const test = nameMatcher(query);
      const wanted = profile.threads.map(({ name }) => test(name));
      const keyOf = (/** @type {number} */ part) =>
        this.inPhase(part) && wanted[parts.threads[part]] ? parts.threads[part] : -1;
      return this.gather(keyOf, count, (state) => (state === 2 ? 0.001 : 1));
    });
    this.card = whenChanged((/** @type {string} */ query) => this.makeCard(query));
  }

  /**
   * Adds parts into rows over time, for the `count` keys with the most weight.
   * @param {(part: number) => number} keyOf -1 leaves a part out
   * @param {number} count
   * @param {(state: number) => number} rank what a unit of weight counts for in each state
   */
  gather(keyOf, count, rank) {
    const { cells, parts, cellWeights } = this.profile;
    const keys = new Int32Array(parts.leaves.length);
    const stateOf = (/** @type {number} */ part) => this.profile.stateOf(parts.leaves[part]);
    const ranks = new Float64Array(
      Math.max(this.profile.functions.length, this.profile.threads.length),
    );
    for (let part = 0; part < keys.length; part++) {
      const key = (keys[part] = keyOf(part));
      if (key >= 0) ranks[key] += parts.weights[part] * rank(stateOf(part));
    }
    const present = [...ranks.keys()].filter((key) => ranks[key]);
    const heaviest = present.sort((left, right) => ranks[right] - ranks[left]).slice(0, count);
    const rows = new Map(
      heaviest.map((key) => [key, STATES.map(() => new Float64Array(this.places))]),
    );
    for (let part = 0; part < keys.length; part++) {
      const states = rows.get(keys[part]);
      if (states) cells.addTo(part, states[stateOf(part)], this.group, cellWeights[part]);
    }
    return { rows: [...rows], left: present.length - rows.size };
  }

  /**
   * @param {string} name
   * @param {Float64Array[]} states
   * @returns {Strip["describe"]}
   */
  describer(name, states) {
    const { unit, hasWaits } = this.profile;
    return ({ time }) => {
      const place = Math.min(this.places - 1, Math.floor(time / this.width));
      const lines = STATES.flatMap((state, i) => {
        const weight = Math.round(states[i][place]);
        return weight ? [`${formatWeight(weight, unit)} ${hasWaits ? state : ""}`] : [];
      });
      const when = `${formatDuration(this.width)} from ${formatDuration(place * this.width)}`;
      return [name, ...lines, `${lines.length ? "" : "nothing "}in the ${when}`];
    };
  }

  /**
   * @param {(time: number) => number} x
   * @param {number} place
   * @returns {[left: number, width: number]} in whole pixels, so that no seams show
   */
  span(x, place) {
    const left = Math.round(x(place * this.width));
    return [left, Math.round(x((place + 1) * this.width)) - left];
  }

  /** @param {Float64Array[]} states */
  sum(states) {
    return states[0].map((weight, place) => weight + states[1][place] + states[2][place]);
  }

  /**
   * @param {string} name
   * @param {Float64Array[]} states
   * @param {string} colour
   * @returns {Strip}
   */
  heatStrip(name, states, colour) {
    const sums = this.sum(states);
    const top = greatest(sums);
    return {
      name,
      height: 13,
      describe: this.describer(name, states),
      draw: (pen, x) => {
        pen.fillStyle = themeColour("hover");
        pen.fillRect(0, 0, x(DATA.duration), 13);
        pen.fillStyle = themeColour(colour);
        sums.forEach((weight, place) => {
          const [left, width] = this.span(x, place);
          pen.globalAlpha = weight && weight / top;
          pen.fillRect(left, 0, width, 13);
        });
      },
    };
  }

  /** @param {string} query */
  heatStrips(query) {
    const { profile } = this;

    const { rows } = this.functionRows();
    const strips = rows.map(([key, states]) =>
      this.heatStrip(profile.functions[key].name, states, "heat"),
    );
    if (!query) return strips;
    const holds = profile.stacksHolding(profile.labelsMatching(query));
    const keyOf = (/** @type {number} */ part) =>
      this.chosen(part) && holds[profile.parts.leaves[part]] ? 0 : -1;
    const found = this.gather(keyOf, 1, () => 1).rows;
    return [
      ...strips,
      ...found.map(([, states]) => this.heatStrip(`search: ${query}`, states, "accent")),
    ];
  }

  /**
   * @param {{name: string, id: number}} thread
   * @param {Float64Array[]} states
   * @param {number} top the weight of a full strip
   * @returns {Strip}
   */
  threadStrip({ name, id }, states, top) {
    const title = id ? `${name} ${id}` : name;
    const value = id ? `${id}` : name;
    const pressed = address.get("thread") === value;
    const click = () => address.change({ thread: pressed ? "" : value });
    const attributes = { id: `thread-${value}`, class: "plain", "aria-pressed": `${pressed}` };
    return {
      name: element("button", { ...attributes, title, click }, title),
      height: 16,
      describe: this.describer(title, states),
      draw: (pen, x) => {
        pen.fillStyle = themeColour("hover");
        pen.fillRect(0, 0, x(DATA.duration), 16);
        const floors = new Float64Array(this.places).fill(16);
        states.forEach((row, state) => {
          pen.fillStyle = themeColour(STATES[state]);
          row.forEach((weight, place) => {
            const [left, width] = this.span(x, place);
            const covered = Math.min(1, DATA.duration / this.width - place) || 1; // the last is partial
            const height = (16 * weight) / top / covered;
            pen.fillRect(left, floors[place], width, -height);
            floors[place] -= height;
          });
        });
      },
    };
  }

  /**
   * @param {string} query
   * @param {boolean} [onlyThreads]
   */
  makeCard(query, onlyThreads) {
    const { profile } = this;
    const { rows, left } = onlyThreads
      ? this.threadRows(query, SCHEDULER_THREADS)
      : this.threadRows("", TIMELINE_THREADS);
    const busiest = greatest(rows.map(([, states]) => greatest(this.sum(states))));
    const top = profile.unit === "nanoseconds" ? this.width : busiest;
    const threads = rows.map(([key, states]) =>
      this.threadStrip(profile.threads[key], states, top),
    );
    if (threads.length) threads[0].apart = true;
    const entries = [
      [
        "linear-gradient(to right, var(--hover), var(--heat))",
        "own and kernel weight, up to each row's peak",
      ],
      ...STATES.slice(0, profile.hasWaits ? 3 : 1).map((state) => [`var(--${state})`, state]),
    ];
    const more = left ? element("span", { class: "legend" }, `(${left} more threads)`) : undefined;
    const strips = [...(onlyThreads ? [] : this.heatStrips(query)), ...threads];
    return new StripsCard(
      "Over time",
      strips,
      profile.cells.width,
      legend(entries.slice(onlyThreads ? 1 : 0)),
      more,
    );
  }
}
