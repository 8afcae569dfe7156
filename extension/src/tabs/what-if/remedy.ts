// What a finding's remedy gave, beside what the finding claimed. explorer/answers/findings/trial.py measures it.
import { type Child, h, withCode } from "../../common/dom";
import { findingsOf } from "../../data/findings";
import type { ShownRemedy } from "../../data/generated";
import type { Session } from "../../data/session";

function outcome({ kind, remedy, gains, note }: ShownRemedy): HTMLElement {
  const titles = ["", "Before", "With the remedy", "Saved", "Claimed"];
  const rows = gains.map(([cost, before, after, saved, basis, claimed]) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, cost),
      h("td", {}, before),
      h("td", {}, after),
      h("td", {}, h("b", {}, saved), h("span", { class: "muted" }, `, ${basis}`)),
      h("td", {}, claimed || "–", claimed && h("span", { class: "muted" }, ", estimated")),
    ),
  );
  return h(
    "section",
    { class: "remedy-outcome" },
    h("p", {}, h("b", {}, `Tried: ${kind}. `), ...withCode(remedy)),
    h("table", {}, h("thead", {}, h("tr", {}, ...titles.map((x) => h("th", {}, x)))), h("tbody", {}, ...rows)),
    h("p", { class: "muted" }, note),
  );
}

/** Applies the remedy that Try it chose, if any. Its success replaces the view, and then this shows the outcome. */
export async function remedyPart(session: Session): Promise<Child> {
  const findings = findingsOf(session);
  const { toTry } = findings;
  findings.toTry = undefined;
  try {
    if (toTry) await session.ask("remedy-try", { kind: toTry.kind, summary: toTry.summary });
    const tried = !toTry && (await session.ask("remedy-tried"));
    return tried && outcome(tried);
  } catch (error) {
    return h("pre", { class: "message", role: "alert" }, (error as Error).message);
  }
}
