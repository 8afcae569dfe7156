// Index maps as data, and their evaluation. explorer/answers/elements/ makes them.
import type { ElementPicture, ReadFormula, StoreSite, Term } from "../../data/generated";

/** For each dimension, the first and the last coordinate. */
export type Box = [number, number][];

const OPERATIONS = {
  "+": (a: number, b: number) => a + b,
  "*": (a: number, b: number) => a * b,
  "//": (a: number, b: number) => Math.floor(a / b),
  "%": (a: number, b: number) => a - b * Math.floor(a / b),
  min: Math.min,
  max: Math.max,
};
const PAGE = 1 << 14;
/** For one formula, each time that the pointer moves. */
export const MOST_POINTS = 1 << 17;

/** Indices that are data. They come from Python a page at a time, and until then reading one throws. */
export class Tables {
  private readonly pages: (number[] | Error)[][];

  constructor(
    given: ElementPicture["tables"],
    private readonly fetch: (table: number, page: number) => Promise<number[]>,
    private readonly arrived: () => void,
  ) {
    this.pages = given.map((first) => (first ? [first] : []));
  }

  at(table: number, position: number): number {
    const [pages, page] = [this.pages[table], Math.floor(position / PAGE)];
    if (!pages[page]) {
      pages[page] = new Error("Working out the indices…");
      const keep = (found: number[] | Error) => {
        pages[page] = found;
        this.arrived();
      };
      this.fetch(table, page).then(keep, keep);
    }
    if (pages[page] instanceof Error) throw pages[page];
    return pages[page][position % PAGE];
  }
}

function evaluate(term: Term, values: number[], tables?: Tables): number {
  if (typeof term === "number") return term;
  if (term[0] === "var") return values[term[1]];
  if (term[0] === "at") return (tables as Tables).at(term[1], evaluate(term[2], values, tables));
  return OPERATIONS[term[0]](evaluate(term[1], values, tables), evaluate(term[2], values, tables));
}

export function positionOf(index: number[], dims: number[]): number {
  return index.reduce((position, at, d) => position * dims[d] + at, 0);
}

/** One formula for one element of the result. */
export class Scan {
  constructor(
    private readonly reading: ReadFormula,
    private readonly index: number[],
    private readonly tables: Tables,
  ) {}

  get all(): Box {
    return this.reading.ranges.map((extent) => [0, extent - 1]);
  }

  /** The first few values of each range. */
  get start(): Box {
    return this.reading.ranges.map((extent) => [0, Math.min(extent, 32) - 1]);
  }

  /** The ranges, less what certainly reads outside a box. That is what keeps a row of millions instant. */
  towards(box: Box): Box {
    const { at, drives, ranges } = this.reading;
    return this.all.map(([first, last], k) => {
      const d = drives[k];
      if (d === null || last < 64) return [first, last];
      const place = (value: number) =>
        evaluate(at[d], [...this.index, ...ranges.map((_, j) => (j === k ? value : 0))], this.tables);
      const ends = box[d].map((end) => (end - place(0)) / (place(1) - place(0)));
      return [Math.max(first, Math.ceil(Math.min(...ends))), Math.min(last, Math.floor(Math.max(...ends)))];
    });
  }

  /** `visit` gets no place for padding that lies nowhere in particular. Tells whether it got through. */
  run(ranges: Box, visit: (at: number[] | null, isPadding: boolean) => void): boolean {
    const { reading, index, tables } = this;
    const values = [...index, ...ranges.map(([first]) => first)];
    const value = (term: Term) => evaluate(term, values, tables);
    const holds = ([term, low, high]: Term[]) => value(low) <= value(term) && value(term) <= value(high);
    if (ranges.some(([first, last]) => first > last)) return true;
    for (let points = 0; points < MOST_POINTS; points++) {
      const failed = reading.guards.find(([kind, tests]) => tests.every(holds) === (kind === "unless"));
      if (!failed) visit(reading.at.map(value), false);
      else if (failed[0] === "padding") visit(reading.is_framed ? reading.at.map(value) : null, true);
      let k = ranges.length - 1;
      for (; k >= 0 && values[index.length + k] === ranges[k][1]; k--) values[index.length + k] = ranges[k][0];
      if (k < 0) return true;
      values[index.length + k]++;
    }
    return false;
  }
}

export interface Step {
  name: string;
  kind: string;
  value: number;
  extent: number;
}

/** The step of each loop in which the element at a position is stored, as explorer/record/stores.py. */
export function stepsOf(sites: StoreSite[], position: number): Step[] | undefined {
  for (const { counters, offset, conditions } of sites) {
    const values = counters.map(({ value }) => evaluate(value, [position]));
    const steps = counters.map((loop, k) => ({ ...loop, value: values[k], extent: evaluate(loop.extent, values) }));
    const runs = steps.every(({ value, extent }) => value >= 0 && value < extent);
    if (runs && evaluate(offset, values) === position && conditions.every((term) => evaluate(term, values) > 0)) {
      return steps;
    }
  }
}
