// Where a report or a stored output comes from, and what it lacks.
import { type Child, fill, h } from "../common/dom";
import type { About } from "../data/generated";
import type { Setting } from "../data/host";

export function aboutPanel(about: About, { notices }: Setting): { panel: HTMLElement; button: HTMLElement } {
  const pairs = (facts: Record<string, string>, joiner: string) =>
    Object.entries(facts)
      .map((pair) => pair.join(joiner))
      .join(", ");
  const row = (name: string, ...value: Child[]) => [h("dt", {}, name), h("dd", {}, ...value)];
  const licences = h("pre");
  const toggle = async () => fill(licences, await notices?.().catch(({ message }: Error) => message));
  const panel = h(
    "dl",
    { class: "about", hidden: true },
    ...row("Saved", about.date),
    ...row("Machine", about.machine),
    ...row("Versions", pairs(about.versions, " ")),
    ...row("Options", pairs(about.options, "=") || "All at their defaults"),
    ...row("Holds", about.privacy.join(" ")),
    ...(about.leftOut.length ? row("Left out", ...about.leftOut.map((what) => h("div", {}, what))) : []),
    ...row("Licences", h("details", { toggle }, h("summary", {}, "Of the libraries in the viewer"), licences)),
  );
  const click = () => {
    panel.hidden = !panel.hidden;
    button.ariaExpanded = String(!panel.hidden);
  };
  const title = "The machine, versions and options, and what was left out";
  const button = h("button", { class: "plain", title, "aria-expanded": false, click }, "About");
  return { panel, button };
}
