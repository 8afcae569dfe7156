// Two listings as one, with the unchanged runs folded.

import { h, plural } from "../common/dom";
import type { DiffGap, DiffLine, StageKind } from "../data/generated";
import css from "./diff.css";
import { outdent, quiet, tokens } from "./syntax";

export const diffCss = css;

type Row = DiffLine | DiffGap;

const CONTEXT = 3;
/** More rows than this wait behind a button. */
const ROWS_AT_ONCE = 600;
const SIGNS = { same: " ", removed: "−", added: "+" };

export class Diff {
  readonly element = h("div", { class: "diff", tabindex: 0, role: "group", "aria-label": "Differences" });
  private readonly drawn = new Map<Element, DiffLine>();
  private isLit: (line: DiffLine) => boolean = () => false;

  /** `choose` hears of a click on a line, and of the arrow keys' steps. */
  constructor(
    private readonly rows: Row[],
    private readonly kind: StageKind,
    private readonly choose?: (line: DiffLine) => void,
  ) {
    this.element.append(...this.draw(0, rows.length, true));
    this.element.addEventListener("click", ({ target }) => this.visit((target as Element).closest(".diff-line")));
    this.element.addEventListener("keydown", (event) => {
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (!step || !choose) return;
      event.preventDefault();
      const lines = [...this.element.querySelectorAll(".diff-line")];
      const next = lines[lines.findIndex((line) => line.matches(".current")) + step];
      if (next) this.visit(next);
      next?.scrollIntoView({ block: "nearest" });
    });
  }

  /** Lights lines, and gives the first that changed or else the first. With `unfold`, that one is brought out. */
  light(isLit: (line: DiffLine) => boolean, unfold = false): HTMLElement | null {
    this.isLit = isLit;
    const lit = [...this.rows.keys()].filter((at) => this.rows[at].mark !== "gap" && isLit(this.rows[at] as DiffLine));
    const first = lit.find((at) => this.rows[at].mark !== "same") ?? lit[0];
    for (const fold of unfold ? this.element.querySelectorAll<HTMLElement>("button.diff-fold") : []) {
      const [from, to] = [Number(fold.dataset.from), Number(fold.dataset.to)];
      if (!(from <= first && first < to)) continue;
      const [start, end] = [Math.max(from, first - CONTEXT), Math.min(to, first + CONTEXT + 1)];
      fold.replaceWith(...this.fold(from, start), ...this.draw(start, end, false), ...this.fold(end, to));
    }
    let found: HTMLElement | null = null;
    for (const [element, line] of this.drawn) {
      element.classList.toggle("lit", isLit(line));
      if (line === this.rows[first]) found = element as HTMLElement;
    }
    return found;
  }

  private visit(element: Element | null): void {
    const line = element && this.drawn.get(element);
    if (!line || !this.choose) return;
    this.element.querySelector(".current")?.classList.remove("current");
    element.classList.add("current");
    this.choose(line);
  }

  private draw(from: number, to: number, folding: boolean): HTMLElement[] {
    const { rows } = this;
    const made: HTMLElement[] = [];
    let at = from;
    while (at < to && made.length < ROWS_AT_ONCE) {
      let end = at;
      while (folding && end < to && rows[end].mark === "same") end++;
      const start = at === 0 ? at : at + CONTEXT;
      const stop = end === rows.length ? end : end - CONTEXT;
      const lines = (first: number, last: number) => rows.slice(first, last).map((row) => this.line(row));
      end = Math.max(end, at + 1);
      if (folding && stop - start > 2 * CONTEXT) {
        made.push(...lines(at, start), ...this.fold(start, stop), ...lines(stop, end));
      } else made.push(...lines(at, end));
      at = end;
    }
    return [...made, ...this.fold(at, to)];
  }

  private fold(from: number, to: number): HTMLElement[] {
    if (from >= to) return [];
    const isSame = this.rows.slice(from, to).every(({ mark }) => mark === "same");
    const click = () => {
      button.replaceWith(...this.draw(from, to, !isSame));
      this.element.focus({ preventScroll: true });
    };
    const label = `Show ${plural(to - from, isSame ? "unchanged line" : "more line")}`;
    const button = h("button", { class: "diff-fold", "data-from": from, "data-to": to, click }, label);
    return [button];
  }

  private line(row: Row): HTMLElement {
    if (row.mark === "gap") return h("div", { class: "diff-fold" }, plural(row.count, "unchanged line"));
    const text = quiet(outdent(row.text, this.kind), this.kind);
    const element = h("div", { class: `diff-line ${row.mark}` }, h("span", { class: "sign" }, SIGNS[row.mark]));
    let end = 0;
    for (const [from, to, token] of tokens(text, this.kind)) {
      element.append(text.slice(end, from), h("span", { class: `token-${token}` }, text.slice(from, to)));
      end = to;
    }
    element.append(text.slice(end));
    element.classList.toggle("lit", this.isLit(row));
    this.drawn.set(element, row);
    return element;
  }
}
