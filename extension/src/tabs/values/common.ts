// What the four parts of the Values tab share.

import { type Child, h } from "../../common/dom";
import type { TextLine, Topic } from "../../data/generated";
import type { Answer, Keywords, Session } from "../../data/session";

export type Part = "value" | Topic;
/** Which look at a value. What is left out has Python's default. */
export type Look = Omit<Keywords<"value">, "op">;
type Named = { name: string; lineage: number; source: string };

/** It outlives the tab, so that the tab opens as it was left. */
export class State {
  part: Part = "value";
  /** The op that `look` is about. */
  op: number | null = null;
  look: Look = {};
  /** The op whose value may be computed, however long that takes. */
  asked: number | null = null;
  /** The last value took so little time that the next need not wait for the button. */
  wasQuick?: boolean;
  order: "lost" | "accumulated" = "lost";
  target?: string;
  exact = false;
  busy: Part | null = null;
  failures: Partial<Record<Part, string>> = {};
  refresh = () => {};
}

export interface Context {
  session: Session;
  state: State;
  findings: Answer<"findings">;
  python: TextLine[];
  redraw(): void;
  /** Starts one of the long runs, and shows its outcome. */
  examine(part: Topic, keywords?: Record<string, unknown>): void;
}

export function figure(number: number): string {
  const size = Math.abs(number);
  if (Number.isInteger(number) && size < 1e7) return String(number);
  return size >= 1e-3 && size < 1e5 ? String(Number(number.toPrecision(4))) : number.toExponential(2);
}

export function index(element: (number | null)[]): string {
  return element.length ? `[${element.map((at) => at ?? ":").join(", ")}]` : "";
}

export function opLink({ session }: Context, { name, lineage }: Named): HTMLElement {
  return h("button", { class: "link", click: () => session.select(lineage) }, name);
}

/** The line's text comes from the Python stage, which a report may have been saved without. */
export function pythonLine({ session, python }: Context, { source, lineage }: Omit<Named, "name">): Child {
  if (!source) return null;
  const origins = session.lineages.ancestors([lineage]);
  // The stage tells cells and files of one name apart, as in "cell (2):3".
  const isAt = (place?: string) => place?.replace(/ \(\d+\)(?=:\d+$)/, "") === source || place === source;
  const line =
    python.find((line) => isAt(line[5]?.place) && line[5]?.members.some((id) => origins.has(id))) ??
    python.find((line) => line[5]?.place === source);
  const name = line?.[5]?.place ?? source;
  const place =
    session.python < 0 ? name : h("button", { class: "link", click: () => session.selectPlace(name) }, name);
  return h("span", { class: "python-line" }, place, line && h("code", { class: "long" }, line[0].trim()));
}

/** The button of a long run or, with no kernel, why there is none. */
export function starter(context: Context, part: Topic, label: string, keywords = () => ({})): Child {
  const { session, state } = context;
  if (!session.isLive)
    return h("span", { class: "muted" }, "This was not looked for, and a run needs a live notebook.");
  const click = () => state.busy || context.examine(part, keywords());
  const attributes = { class: "primary", "aria-disabled": state.busy !== null, "data-key": "start", click };
  return h("button", attributes, state.busy === part ? "Running…" : label);
}

export function row(...children: Child[]): HTMLElement {
  return h("div", { class: "values-row" }, ...children);
}

export function menu(label: string, options: [string, string][], chosen: string, choose: (value: string) => void) {
  const select: HTMLSelectElement = h(
    "select",
    { "aria-label": label, "data-key": label, change: () => choose(select.value) },
    ...options.map(([value, text]) => h("option", { value, selected: value === chosen ? "" : undefined }, text)),
  );
  return h("label", {}, label, select);
}

export function counter(label: string, value: number, count: number, choose: (value: number) => void): HTMLElement {
  const change = () => choose(Math.min(Math.max(Math.round(input.valueAsNumber) || 0, 0), count - 1));
  const attributes = { type: "number", min: 0, max: count - 1, value, "aria-label": label, "data-key": label, change };
  const input: HTMLInputElement = h("input", attributes);
  return h("label", {}, label, input, `of 0–${count - 1}`);
}
