// An op's sharding in words, and the picture of which device holds which part.
import type { ShownSharding } from "../data/generated";
import { type Child, h, svg } from "./dom";

/** In characters. Cells are equally wide, as the parts are. */
const WIDEST_CELL = 9;
const GAPS = ["…", "⋮", "⋱"];
const [GLYPH_SIZE, MOST_GLYPH_CELLS] = [12, 4];

/** The shape that an op's own is not: one device's for a whole array, and the whole for one device's. */
export function otherShape({ globalShape, localShape, isLocal }: ShownSharding): string {
  if (globalShape === null || globalShape === localShape) return "";
  const dims = (shape: string) => shape.slice(shape.indexOf("["));
  return isLocal ? `of ${dims(globalShape)}` : `${dims(localShape)} each`;
}

export function shardingCard({ spec, globalShape, localShape, titles, rows, notes }: ShownSharding): HTMLElement {
  const fact = (label: string, value: string | null): Child[] =>
    value ? [h("span", { class: "muted" }, label), h("code", {}, value)] : [];
  const body = rows.map(([head, ...cells]) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, head),
      ...cells.map((cell) => h("td", { class: GAPS.includes(cell) ? undefined : "part" }, cell)),
    ),
  );
  const width = Math.min(Math.max(...titles.slice(1).map(({ length }) => length)), WIDEST_CELL);
  const head = h("tr", {}, ...titles.map((title) => h("th", { scope: "col" }, title)));
  return h(
    "div",
    { class: "sharding" },
    h("div", {}, ...fact("Sharding", spec), ...fact("Whole", globalShape), ...fact("On one device", localShape)),
    rows.length > 0 &&
      h("table", { "aria-label": "Which devices hold which part", style: `--cell:${width}ch` }, head, ...body),
    h("div", { class: "muted" }, notes),
  );
}

/** The picture's grid, as an icon. */
export function shardingGlyph({ titles, rows }: ShownSharding): SVGElement {
  const cuts = (count: number) => {
    const cells = Math.min(count, MOST_GLYPH_CELLS);
    return Array.from({ length: Math.max(cells - 1, 0) }, (_, k) => 2 + ((k + 1) * GLYPH_SIZE) / cells);
  };
  const lines = [
    `M2 2h${GLYPH_SIZE}v${GLYPH_SIZE}H2z`,
    ...cuts(rows.length).map((y) => `M2 ${y}h${GLYPH_SIZE}`),
    ...cuts(titles.length - 1).map((x) => `M${x} 2v${GLYPH_SIZE}`),
  ];
  return svg("svg", { viewBox: "0 0 16 16", class: "icon" }, svg("path", { d: lines.join(""), "stroke-width": 1 }));
}
