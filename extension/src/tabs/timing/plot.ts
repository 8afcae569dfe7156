// Plots with two logarithmic axes, as inline SVG with real text.
import { type Child, svg } from "../../common/dom";

const [WIDTH, HEIGHT] = [360, 236];
const [LEFT, RIGHT, TOP, BOTTOM] = [56, WIDTH - 14, 20, HEIGHT - 34];
const MOST_TICKS = 6;
/** About the width of one, in a name. */
const LETTER = 6;

export type Place = [across: number, up: number];

export interface Axis {
  title: string;
  low: number;
  high: number;
  ticks: number[];
  label(tick: number): string;
}

/** From `low` to `high`, with ticks at powers of ten and, where there is room, between them. */
export function axis(title: string, low: number, high: number, label: Axis["label"]): Axis {
  const first = Math.floor(Math.log10(low));
  const powers = Array.from({ length: Math.ceil(Math.log10(high)) - first + 1 }, (_, k) => first + k);
  const at = (digits: number[]) =>
    powers.flatMap((power) => digits.map((digit) => Number(`${digit}e${power}`))).filter((x) => x >= low && x <= high);
  const decades = at([1]);
  const sparse = decades.filter((_, k) => k % Math.ceil(decades.length / MOST_TICKS) === 0);
  const ticks = [at([1, 2, 5]), at([1, 3])].find(({ length }) => length <= MOST_TICKS) ?? sparse;
  return { title, low, high, ticks, label };
}

export class Plot {
  constructor(
    private readonly across: Axis,
    private readonly up: Axis,
  ) {}

  x(value: number): number {
    return LEFT + (RIGHT - LEFT) * along(this.across, value);
  }

  y(value: number): number {
    return BOTTOM - (BOTTOM - TOP) * along(this.up, value);
  }

  line(kind: string, ...points: Place[]): SVGElement {
    return svg("polyline", { class: kind, points: points.map(([x, y]) => `${this.x(x)},${this.y(y)}`).join(" ") });
  }

  /** Under a point, or else over it or further off: where it hides none of the others. */
  label([x, y]: Place, text: string, others: Place[]): SVGElement {
    const half = (LETTER * text.length) / 2;
    const middle = Math.min(Math.max(this.x(x), LEFT + 3 + half), RIGHT - half);
    // No other point may be nearer to the label than its own.
    const away = (y: number, baseline: number) => Math.abs(this.y(y) - baseline + 4);
    const isFree = (baseline: number) =>
      others.every(
        ([x, other]) =>
          Math.abs(this.x(x) - middle) > half + 4 || away(other, baseline) > Math.max(11, away(y, baseline)),
      );
    const baselines = [19, 27, -12].map((gap) => this.y(y) + gap).filter((at) => at > TOP && at < BOTTOM - 2);
    const baseline = baselines.find(isFree) ?? baselines[0];
    return svg("text", { class: "name", x: middle, y: baseline, "text-anchor": "middle" }, text);
  }

  draw(kind: string, name: string, ...marks: Child[]): SVGElement {
    const { across, up } = this;
    const columns = across.ticks.flatMap((tick) => [
      this.line("grid", [tick, up.low], [tick, up.high]),
      svg("text", { x: this.x(tick), y: BOTTOM + 14, "text-anchor": "middle" }, across.label(tick)),
    ]);
    const rows = up.ticks.flatMap((tick) => [
      this.line("grid", [across.low, tick], [across.high, tick]),
      svg("text", { x: LEFT - 6, y: this.y(tick) + 3.5, "text-anchor": "end" }, up.label(tick)),
    ]);
    return svg(
      "svg",
      { class: `plot ${kind}`, viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "group", "aria-label": name },
      ...columns,
      ...rows,
      this.line("frame-line", [across.low, up.high], [across.low, up.low], [across.high, up.low]),
      svg("text", { x: (LEFT + RIGHT) / 2, y: HEIGHT - 4, "text-anchor": "middle" }, across.title),
      svg("text", { x: LEFT, y: TOP - 8, "text-anchor": "middle" }, up.title),
      ...marks,
    );
  }
}

function along({ low, high }: Axis, value: number): number {
  return Math.log(value / low) / Math.log(high / low);
}

export function plain(value: number): string {
  return value.toLocaleString("en", { maximumSignificantDigits: 15 });
}
