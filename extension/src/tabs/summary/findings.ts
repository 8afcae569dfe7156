// What to change, at the top of the Summary tab. explorer/view/tabs/findings.py answers.
import { type Child, h, withCode } from "../../common/dom";
import { findingsOf } from "../../data/findings";
import type { ShownFinding, ShownReview } from "../../data/generated";
import type { LineLinks } from "../lines";
import type { Sheet } from "../tab";

function row(sheet: Sheet, finding: ShownFinding, number: number, links: LineLinks): HTMLElement {
  const { session } = sheet;
  const { kind, source, summary, remedy, saving, count, evidence, canTry } = finding;
  const tryIt = () => {
    findingsOf(session).toTry = finding;
    sheet.openTab("What if");
  };
  const title = "Compiles it with the remedy under What if, and times both";
  const ops = evidence.map(([name, id]) =>
    h("button", { class: "link", title: `Select ${name}`, click: () => session.select(id) }, name),
  );
  const isLit = (source !== null && links.isLit(source)) || evidence.some(([, id]) => session.selection?.choice === id);
  return h(
    "li",
    { class: isLit ? "lit" : undefined },
    h("span", { class: "finding-mark", "aria-hidden": true }, String(number)),
    h(
      "div",
      { class: "finding-head" },
      h("b", {}, kind),
      source && links.link(source),
      count > 1 && h("span", { class: "muted" }, `in ${count.toLocaleString("en")} places`),
      h("span", { class: "saving" }, `Saves ${saving}`),
    ),
    canTry && session.isLive && h("button", { class: "outlined", title, click: tryIt }, "Try it"),
    h("p", {}, ...withCode(summary), h("br", {}), h("span", { class: "muted" }, "Remedy "), ...withCode(remedy)),
    ops.length > 0 && h("div", { class: "evidence" }, h("span", { class: "muted" }, "Evidence"), ...ops),
  );
}

export function findingsPart(sheet: Sheet, { findings, verdict, notes }: ShownReview, links: LineLinks): Child {
  const rows = findings.map((finding, k) => row(sheet, finding, k + 1, links));
  const rest = h("span", { class: "muted" }, ...withCode(notes.join(" ")));
  return h(
    "div",
    { class: "findings" },
    rows.length > 0 && h("ol", { "aria-label": "Findings" }, ...rows),
    (rows.length === 0 || notes.length > 0) && h("p", { class: "verdict" }, rows.length === 0 && `${verdict} `, rest),
  );
}
