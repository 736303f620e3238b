// What page.c and page_packed.c write into the page. Times are nanoseconds from its start.

/**
 * @typedef {[kind: string, value: any]} Cell
 * @typedef {{key: string, heading: string}} Column
 * @typedef {{type: "table", title: string, columns: Column[], rows: Cell[][]}} TableBlock
 * @typedef {{type: "text", text: string}} TextBlock
 * @typedef {{type: "picture", title: string, svg: string}} PictureBlock
 * @typedef {{type: "series", title: string, name: string, kind: string,
 *   points: [number, number | null][]}} SeriesBlock
 * @typedef {{type: "slow", starts: number[], reasons: Record<string, string>,
 *   calls: SlowCall[]}} SlowBlock
 * @typedef {{type: "states"} & PackedProfile} StatesBlock
 * @typedef {{type: "latencies", binsPerDoubling: number, columnWidth: number,
 *   packed: string}} LatencyBlock
 * @typedef {{view: string} & (TableBlock | TextBlock | PictureBlock | SeriesBlock | SlowBlock |
 *   StatesBlock | LatencyBlock)} Block
 * @typedef {{event: string, unit: string, columnWidth: number, packed: string}} PackedProfile
 * @typedef {{from: number, to: number}} TimeRange
 */

/**
 * A row of `perfglass explain --format json`.
 * @typedef {{syscall: string, tid: number, start_ns: number, duration_ns: number} &
 *   Record<string, any>} SlowCall
 */

/**
 * @typedef {object} PageData
 * @property {string} version
 * @property {string} firstView
 * @property {boolean} inverted
 * @property {number} duration
 * @property {[fill: string, ink: string][]} palette `shades` for each kind, then the changes
 * @property {number} shades
 * @property {number} changeStart
 * @property {string[]} kinds
 * @property {{subject: string, text: string, view: string, search: string}[]} findings
 * @property {{name: string, text: string}[]} facts
 * @property {{name: string, start: number, end: number}[]} phases
 * @property {Block[]} blocks
 * @property {PackedProfile[]} profiles
 * @property {{complete: boolean, notes: string[]} & Record<string, any>} quality
 */

/** @type {PageData} */
const DATA = JSON.parse(document.getElementById("data")?.textContent ?? "");

class VarintReader {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
    this.at = 0;
  }

  next() {
    let byte = this.bytes[this.at++];
    let value = byte & 127;
    for (let scale = 128; byte & 128; scale *= 128) {
      byte = this.bytes[this.at++];
      value += (byte & 127) * scale;
    }
    return value;
  }

  /** The bytes that follow their own length. */
  run() {
    const size = this.next();
    return this.bytes.subarray(this.at, (this.at += size));
  }

  /** The numbers of a run. */
  column() {
    const reader = new VarintReader(this.run());
    const values = new Float64Array(reader.bytes.length);
    let count = 0;
    while (reader.at < reader.bytes.length) values[count++] = reader.next();
    return values.subarray(0, count);
  }
}

/** Amounts over time: series `s` has the cells from `starts[s]` up to `starts[s + 1]`. */
class Cells {
  /**
   * @param {VarintReader} reader
   * @param {number} width of a column
   */
  constructor(reader, width) {
    const lengths = reader.column();
    this.width = width;
    this.columns = reader.column();
    this.values = reader.column();
    this.starts = new Uint32Array(lengths.length + 1);
    lengths.forEach((length, series) => {
      const end = (this.starts[series + 1] = this.starts[series] + length);
      for (let i = this.starts[series] + 1; i < end; i++) this.columns[i] += this.columns[i - 1];
    });
  }

  /**
   * A cell counts if its middle is in the range.
   * @param {number} series
   * @param {TimeRange} [range]
   */
  sum(series, range) {
    const first = range ? range.from / this.width - 0.5 : -1;
    const end = range ? range.to / this.width - 0.5 : Infinity;
    let sum = 0;
    for (let i = this.starts[series]; i < this.starts[series + 1]; i++)
      if (this.columns[i] >= first && this.columns[i] < end) sum += this.values[i];
    return sum;
  }

  /**
   * @param {number} series
   * @param {Float64Array} row each of its places gathers `group` columns
   * @param {number} group
   */
  addTo(series, row, group, scale = 1) {
    for (let i = this.starts[series]; i < this.starts[series + 1]; i++)
      row[Math.floor(this.columns[i] / group)] += this.values[i] * scale;
  }
}

/**
 * @param {string} packed
 * @param {number} columnWidth
 */
async function unpack(packed, columnWidth) {
  const text = atob(packed);
  const deflated = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) deflated[i] = text.charCodeAt(i);
  const stream = new Blob([deflated]).stream().pipeThrough(new DecompressionStream("deflate"));
  const reader = new VarintReader(new Uint8Array(await new Response(stream).arrayBuffer()));
  // In the order of `enum pack_column`.
  return {
    header: JSON.parse(new TextDecoder().decode(reader.run())),
    nodes: { climbs: reader.column(), labels: reader.column(), colours: reader.column() },
    parts: {
      leaves: reader.column(),
      threads: reader.column(),
      phases: reader.column(),
      weights: reader.column(),
      samples: reader.column(),
      idle: reader.column(),
    },
    cells: new Cells(reader, columnWidth),
  };
}

/** @typedef {Awaited<ReturnType<typeof unpack>>} Unpacked */
