// An array's histogram and heat map.
import { type Child, h, plural } from "../../common/dom";
import type { HeatMap, Statistics } from "../../data/generated";
import { figure, index } from "./common";

const MARKS: Record<string, [mark: string, name: string]> = {
  nan: ["×", "NaN"],
  inf: ["▲", "+Inf"],
  "-inf": ["▼", "−Inf"],
};
const MOVES: Record<string, [number, number]> = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
};
const [WIDTH, HEIGHT, LARGEST_CELL] = [528, 240, 28];

export function histogram({ histogram, min, max }: Statistics): Child {
  if (!histogram || min === null || max === null || min === max) return null;
  const { from, counts } = histogram;
  const most = Math.max(...counts);
  const bars = counts.map((count, k) =>
    h(
      "span",
      { title: `${plural(count, "element")} from ${figure(from[k])}` },
      count > 0 && h("i", { style: `height: ${(100 * count) / most}%` }),
    ),
  );
  const label = `Histogram from ${figure(min)} to ${figure(max)}`;
  return h(
    "div",
    { class: "histogram" },
    h("div", { class: "bars", role: "img", "aria-label": label }, ...bars),
    h("div", { class: "ends muted" }, h("span", {}, figure(min)), h("span", {}, figure(max))),
  );
}

function shade(number: number, largest: number): string {
  const share = largest ? Math.round((100 * Math.abs(number)) / largest) : 0;
  return `color-mix(in oklab, var(${number < 0 ? "--accent" : "--hot"}) ${share}%, var(--chrome))`;
}

/** `open` gets the element that was chosen by a click or by Enter. */
export function heatMap(plane: HeatMap, open: ((element: number[]) => void) | null): HTMLElement {
  const { cells, axes, at, block } = plane;
  const [rows, columns] = [cells.length, cells[0].length];
  const side = Math.floor(Math.min(WIDTH / columns, HEIGHT / rows, LARGEST_CELL));
  const numbers = cells.flat().map((cell) => cell[3]);
  const finite = numbers.filter((number) => !(number in MARKS)).map(Number);
  const [low, high] = [Math.min(...finite), Math.max(...finite)];
  const largest = Math.max(-low, high);
  const elementOf = (y: number, x: number) => {
    const place = cells[y][x].slice(3 - axes.length, 3) as number[];
    return at.map((fixed, d) => (axes.includes(d) ? place[axes.indexOf(d)] : fixed));
  };

  const readout = h("code", { class: "readout", "aria-live": "polite" });
  const [firstRow, firstColumn] = cells[0][0].slice(1, 3) as number[];
  const [wantedRow, wantedColumn] = [0, 0, ...axes.map((d) => at[d])].slice(-2);
  const cellOf = (wanted: number, first: number, size: number) => Math.floor((wanted - (size > 1 ? 0 : first)) / size);
  let cursor = [0, 0];
  const point = (y: number, x: number) => {
    squares[cursor[0]][cursor[1]].classList.remove("pointed");
    cursor = [Math.min(Math.max(y, 0), rows - 1), Math.min(Math.max(x, 0), columns - 1)];
    squares[cursor[0]][cursor[1]].classList.add("pointed");
    readout.textContent = `${index(elementOf(cursor[0], cursor[1]))} = ${cells[cursor[0]][cursor[1]][0]}`;
  };
  const squares = cells.map((line, y) =>
    line.map(([, , , number], x) => {
      const listeners = { pointerenter: () => point(y, x), click: () => open?.(elementOf(y, x)) };
      if (number in MARKS) return h("span", { ...listeners, "data-odd": number }, MARKS[number][0]);
      return h("span", { ...listeners, style: `background: ${shade(Number(number), largest)}` });
    }),
  );
  const grid = h(
    "div",
    {
      class: `cells${open ? " opens" : ""}`,
      style: `--side: ${side}px; --columns: ${columns}`,
      tabindex: 0,
      role: "application",
      "aria-label": "Heat map. The arrow keys move from cell to cell.",
      "data-key": "cells",
    },
    ...squares.flat(),
  );
  grid.addEventListener("keydown", (event) => {
    const move = MOVES[event.key];
    if (move) point(cursor[0] + move[0], cursor[1] + move[1]);
    else if (event.key === "Enter") open?.(elementOf(cursor[0], cursor[1]));
    else return;
    event.preventDefault();
    event.stopPropagation();
  });
  point(cellOf(wantedRow, firstRow, block[0]), cellOf(wantedColumn, firstColumn, block[1]));

  const stops = [low, ...(low < 0 && high > 0 ? [0] : []), high];
  const ramp = stops.map((stop) => `${shade(stop, largest)} ${(100 * (stop / 2 - low / 2)) / (high / 2 - low / 2)}%`);
  const scale = h("i", { class: "ramp", style: `background: linear-gradient(90deg, ${ramp.join(", ")})` });
  const legend = h(
    "div",
    { class: "legend" },
    low < high && h("span", { class: "muted" }, figure(low), scale, figure(high)),
    ...Object.entries(MARKS)
      .filter(([number]) => numbers.includes(number))
      .map(([number, [mark, name]]) => h("span", { class: "muted" }, h("i", { "data-odd": number }, mark), name)),
    readout,
  );
  return h("div", { class: "heat-map" }, grid, legend);
}
