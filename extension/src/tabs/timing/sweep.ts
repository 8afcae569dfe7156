// Time against a size.

import { type Child, h, plural, svg } from "../../common/dom";
import { duration } from "../../common/units";
import type { StoredSweep, SweepPoint } from "../../data/generated";
import { axis, Plot, plain } from "./plot";

const MOST_OWN_TICKS = 6;

type Timed = Required<Omit<SweepPoint, "error">>;
const isTimed = (point: SweepPoint): point is Timed => point.error === undefined;

function plotOf(variable: string, points: Timed[]): SVGElement {
  const values = points.map(({ value }) => value);
  const [first, last] = [values[0], values[values.length - 1]];
  const across = axis(variable, first / 1.3, last * 1.3, plain);
  const room = (across.high / across.low) ** (1 / (MOST_OWN_TICKS + 1));
  const own: number[] = [];
  for (const value of values) if (value >= (own.at(-1) ?? 0) * room) own.push(value);
  const [low, high] = [Math.min(...points.map(({ low }) => low)), Math.max(...points.map(({ high }) => high))];
  const plot = new Plot({ ...across, ticks: own }, axis("time", low / 1.6, high * 1.6, duration));
  const marks = points.flatMap(({ value, median, low, high }) => [
    plot.line("spread", [value, low], [value, high]),
    svg(
      "circle",
      { class: "point", cx: plot.x(value), cy: plot.y(median), r: 3.5 },
      svg("title", {}, `${variable} = ${plain(value)}: ${duration(median)}`),
    ),
  ]);
  const curve = plot.line("curve", ...points.map(({ value, median }): [number, number] => [value, median]));
  return plot.draw("sweep", `Time against ${variable}. The table has the same figures.`, curve, ...marks);
}

/** The power of the variable with which the time grew since the value before. */
function growth(variable: string, point: Timed, before: Timed | undefined): Child {
  if (!before) return "";
  const power = Math.log(point.median / before.median) / Math.log(point.value / before.value);
  return h("span", {}, variable, h("sup", {}, power.toFixed(1)));
}

export function sweepSection({ variable, target, machine, made_up, shown, points }: StoredSweep): Child[] {
  // A logarithmic axis has no place for 0.
  const drawn = points.filter(isTimed).filter((point) => point.value > 0 && point.low > 0);
  const rows = points.map((point) => {
    const cells = !isTimed(point)
      ? [h("td", { colspan: 4, class: "words" }, `Not timed: ${point.error}`)]
      : [
          duration(point.median),
          point.runs > 1 ? `${duration(point.low)} to ${duration(point.high)}` : "",
          plain(point.runs),
          growth(variable, point, drawn[drawn.indexOf(point) - 1]),
        ].map((cell) => h("td", {}, cell));
    return h("tr", {}, h("td", {}, plain(point.value)), ...cells);
  });
  const heads = [variable, "Median", "Middle half", "Calls", "Grew as"].map((text) => h("th", {}, text));
  const facts = [
    `${plural(points.length, "value")}, measured on ${target} (${machine})${made_up ? " with made-up data" : ""}.`,
    typeof shown === "number" && `The rest of the view is of ${variable} = ${plain(shown)}.`,
  ];
  return [
    h(
      "p",
      {},
      h("b", {}, `Time against ${variable}: `),
      h("span", { class: "muted" }, facts.filter(Boolean).join(" ")),
    ),
    h(
      "div",
      { class: "beside" },
      h("table", { class: "figures swept" }, h("thead", {}, h("tr", {}, ...heads)), h("tbody", {}, ...rows)),
      drawn.length > 0 && h("figure", {}, plotOf(variable, drawn), h("figcaption", {}, "Both axes are logarithmic.")),
    ),
  ];
}
