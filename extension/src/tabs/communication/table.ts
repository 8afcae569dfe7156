// A row for each collective, which selects its op.
import { type Child, h, withCode } from "../../common/dom";
import { duration, percent, size } from "../../common/units";
import type { ShownCollective } from "../../data/generated";
import { chip } from "../../data/heat";
import type { Session } from "../../data/session";
import type { LineLinks } from "../lines";

type Column = [head: string, meaning: string, cell: (row: ShownCollective) => Child];

/** A selected collective comes from the op that needed it, and must not light that op's other collectives. */
export function isLit({ selection }: Session, { ops, neededBy, source }: ShownCollective): boolean {
  if (!selection) return false;
  const isNeeded = neededBy.some((id) => selection.descendants.has(id));
  return isNeeded || ops.some((id) => selection.has(id)) || selection.name === source;
}

function unknown({ notes }: ShownCollective): HTMLElement {
  return h("span", { class: "muted", title: ["Not known", ...notes].join(". ") }, "–");
}

function subject(session: Session, row: ShownCollective): HTMLElement {
  const { name, kind, ops, inserted, sends, why, neededBy, notes } = row;
  const who = inserted ? "The partitioner put it in" : "The program asks for it";
  const words = [why, ...notes].filter(Boolean).join(" ");
  const cause = why && neededBy.length > 0 && session.lineages.get(neededBy[0]).name;
  return h(
    "div",
    {},
    h(
      "div",
      { class: "named" },
      h(
        "button",
        { class: "link", title: name, click: () => session.select(ops[0]) },
        h("span", { class: "long" }, name),
      ),
      !name.startsWith(kind) && h("span", {}, kind),
      inserted !== null &&
        h("span", { class: inserted ? "flag inserted" : "flag", title: who }, inserted ? "inserted" : "written"),
      sends && h("span", { class: "long", title: sends }, sends),
    ),
    words &&
      h(
        "div",
        { class: "why muted", title: words },
        cause &&
          h(
            "button",
            { class: "link", title: "The op that needed it", click: () => session.select(neededBy[0]) },
            cause,
          ),
        cause && ": ",
        ...withCode(words),
      ),
  );
}

function time(row: ShownCollective, longest: number): Child {
  const { seconds, totalSeconds, isEstimated } = row;
  if (seconds === null) return unknown(row);
  const text = `${isEstimated ? "≈ " : ""}${duration(totalSeconds ?? seconds)}${totalSeconds === null ? " each" : ""}`;
  const title = `${isEstimated ? "Estimated from the link speed" : "Measured"}: ${duration(seconds)} each time, on one device`;
  return chip({ text, level: (totalSeconds ?? seconds) / (longest || 1), title });
}

/** `longest` is the time that fills a bar. */
export function collectiveTable(
  session: Session,
  rows: ShownCollective[],
  lines: LineLinks,
  longest: number,
): HTMLElement {
  const count = (row: ShownCollective, figure: number | null) => figure?.toLocaleString("en") ?? unknown(row);
  const all: (Column | false)[] = [
    ["Collective", "What it sends, and why", (row) => subject(session, row)],
    rows.some(({ source }) => source) && [
      "Line",
      "The line of your Python that needed it",
      ({ source }) => source && h("span", { class: "source", title: source }, lines.link(source)),
    ],
    rows.some(({ axes }) => axes) && [
      "Axes",
      "The axes of the mesh along which it sends",
      (row) => (row.axes ? h("span", { class: "axes long", title: row.along }, row.along) : unknown(row)),
    ],
    ["Group", "How many devices take part together", (row) => count(row, row.groupSize)],
    ["Bytes", "What one device sends each time", (row) => (row.bytes === null ? unknown(row) : size(row.bytes))],
    ["Count", "How often in one run", (row) => count(row, row.count)],
    ["Time in a run", "On one device, for all the times in one run", (row) => time(row, longest)],
    rows.some(({ exposed }) => exposed !== null) && [
      "Exposed",
      "The share of its time that no compute hid",
      (row) => (row.exposed === null ? unknown(row) : percent(row.exposed)),
    ],
  ];
  const columns = all.filter((column) => column !== false);
  const body = rows.map((row) => {
    const cells = columns.map(([head, , cell]) => h("td", { "data-column": head }, cell(row)));
    const element = h("tr", { class: isLit(session, row) ? "lit" : undefined }, ...cells);
    element.addEventListener(
      "click",
      ({ target }) => (target as Element).closest("button") ?? session.select(row.ops[0]),
    );
    return element;
  });
  const heads = columns.map(([head, title]) => h("th", { title, "data-column": head }, head));
  return h("table", {}, h("thead", {}, h("tr", {}, ...heads)), h("tbody", {}, ...body));
}
