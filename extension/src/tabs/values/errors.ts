// Where precision is lost.

import { type Child, choices, h } from "../../common/dom";
import type { Linked, OpError } from "../../data/generated";
import { remark } from "../tab";
import { type Row, table } from "../table";
import { type Context, row, starter } from "./common";

/** A bar is empty at an error of 10 to the minus this, which is below f32's rounding. */
const DECADES = 8;

function error(number: number): string {
  if (number >= 0.01) return `${number >= 1 ? "≥ " : ""}${(100 * number).toFixed(number < 0.1 ? 1 : 0)}%`;
  return number ? number.toExponential(1) : "0";
}

function bar(number: number): HTMLElement {
  const width = number ? Math.max(1, 100 * (1 + Math.log10(number) / DECADES)) : 0;
  return h("span", { class: "error" }, h("span", {}, error(number)), h("i", { style: `--share: ${width}%` }));
}

function cause({ cause, steps, inherited }: Linked<OpError>): Child {
  if (cause === "drift") return h("strong", {}, `drifts over ${steps.toLocaleString("en")} steps`);
  if (cause === "magnifying") return h("strong", {}, `magnifies an error of ${error(inherited)}`);
  return cause && "rounds";
}

export function errorsPart(context: Context): Child[] {
  const { session, state } = context;
  const { errors } = context.findings;
  if (!errors) {
    const aim = "Runs the module beside a copy whose floats are all f64, and compares them after each op.";
    return [row(starter(context, "errors", "Compare with f64"), h("span", { class: "muted" }, aim))];
  }
  const wanted = errors.ops.filter((op) => op[state.order] > 0 || session.selection?.has(op.lineage));
  const notes = errors.notes.map((note) => remark(note));
  if (!errors.ops.some((op) => op.accumulated > 0)) {
    return [h("p", {}, "No op differs from the run in f64. Integers, and ops that are f64 already, cannot."), ...notes];
  }
  const rows = wanted
    .toSorted((a, b) => b[state.order] - a[state.order])
    .map((op): Row => {
      const what = () => h("code", { class: "long", title: op.shape }, `${op.opcode} ${op.shape.split("[")[0]}`);
      const cells = () => [what(), bar(op.lost), cause(op), error(op.own), bar(op.accumulated), op.source];
      return { name: op.name, lineage: op.lineage, cells };
    });
  const orders: [typeof state.order, string][] = [
    ["lost", "Lost here"],
    ["accumulated", "Accumulated"],
  ];
  const order = choices("Order", orders, state.order, (chosen) => {
    state.order = chosen;
    context.redraw();
  });
  const python = errors.ops.some(({ source }) => source) ? "Python" : "";
  const heads = ["Op", "", "Lost here", "How", "One rounding", "Accumulated", python];
  const note =
    "Each is the worst relative error of any element in any iteration. The bars' scale is logarithmic. " +
    "The reference keeps the sum inside one reduce or dot in f64, so a target can lose more there.";
  return [
    row(
      h("span", {}, "The result is off from f64 by ", h("strong", {}, error(errors.result))),
      h("span", { class: "gap" }),
      h("span", { class: "muted" }, "Rank by"),
      order,
    ),
    ...notes,
    ...table(session, "errors", heads, rows, note),
  ];
}
