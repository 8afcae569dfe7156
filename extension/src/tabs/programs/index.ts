// The programs of a dump, a profile or a watched run. explorer/view/tabs/programs.py answers.
import { type Child, h, withCode } from "../../common/dom";
import { duration, size } from "../../common/units";
import type { ListedProgram, ShownPrograms } from "../../data/generated";
import { plainBar } from "../bars";
import { remark, type Sheet, type Tab } from "../tab";
import css from "./programs.css";

const FIRST_OF_ONE_NAME = 5;
const ROWS_AT_A_TIME = 200;

type Figure = "compile_seconds" | "runs" | "devices" | "total_seconds" | "hlo_bytes";
const FIGURES: [key: Figure, title: string, say: (amount: number) => string][] = [
  ["compile_seconds", "Compile", duration],
  ["runs", "Runs", (count) => count.toLocaleString("en")],
  ["devices", "Devices", (count) => count.toLocaleString("en")],
  ["total_seconds", "Total time", duration],
  ["hlo_bytes", "HLO", size],
];

/** Python's sentences have the user's names between backticks. */
class ProgramTable {
  private readonly figures: typeof FIGURES;
  private readonly hasSources: boolean;
  /** The figure that has a bar, and its largest. */
  private readonly bar: [Figure, number] | undefined;
  private readonly failure = h("p", { class: "failure", role: "alert" });
  private isOpening = false;

  constructor(
    private readonly sheet: Sheet,
    private readonly list: ShownPrograms,
  ) {
    const rows = [...list.functions.flat(), ...list.minor];
    const isSummed = rows.some(({ devices }) => devices);
    const known: typeof FIGURES = FIGURES.filter(([key]) => rows.some((row) => (row[key] ?? null) !== null)).map(
      ([key, title, say]) => [key, isSummed && key === "total_seconds" ? "Time on all devices" : title, say],
    );
    this.figures = known.length > 1 ? known.filter(([key]) => key !== "hlo_bytes") : known;
    this.hasSources = rows.some(({ source }) => source);
    const key = this.figures.at(-1)?.[0];
    this.bar = key && [key, rows.reduce((most, row) => Math.max(most, row[key] ?? 0), 0)];
  }

  parts(): Child[] {
    const { headline, functions, minor, aboutMinor } = this.list;
    const head = h(
      "tr",
      {},
      h("th", {}, "Function"),
      h("th", {}, "Module"),
      this.hasSources && h("th", {}, "Called at"),
      ...this.figures.map(([, title]) => h("th", { class: "figure" }, title)),
      this.bar && h("td"),
    );
    const more = (count: number) =>
      count > ROWS_AT_A_TIME
        ? `Show ${ROWS_AT_A_TIME} more (${count.toLocaleString("en")} left)`
        : `Show ${count} more`;
    const ofOneName = (rows: ListedProgram[]) =>
      this.folded(rows.map(alone), FIRST_OF_ONE_NAME, (count) => `${more(count)} of ${rows[0].name}`, this.row);
    const body = [
      ...this.folded(functions, ROWS_AT_A_TIME, more, ofOneName),
      ...this.folded(
        minor.map(alone),
        functions.length ? 0 : ROWS_AT_A_TIME,
        (count, isFirst) => (isFirst && functions.length ? `Show ${aboutMinor}` : more(count)),
        this.row,
      ),
    ];
    const canOpen = Boolean(this.sheet.session.host.runner);
    return [
      h("p", {}, h("b", {}, headline), !canOpen && h("span", { class: "muted" }, " Only the open one is kept here.")),
      this.failure,
      h("table", { class: "programs" }, h("thead", {}, head), ...body),
    ];
  }

  /** The first few groups and the open program's, and then a button that puts the next ones in its own place. */
  private folded(
    groups: ListedProgram[][],
    first: number,
    label: (count: number, isFirst: boolean) => string,
    draw: (group: ListedProgram[]) => HTMLElement[],
    isFirst = true,
  ): HTMLElement[] {
    const isShown = (group: ListedProgram[], index: number) => index < first || group.some((row) => this.isOpen(row));
    const rest = groups.filter((group, index) => !isShown(group, index));
    const click = () => {
      const added = this.folded(rest, ROWS_AT_A_TIME, label, draw, false);
      fold.replaceWith(...added);
      added[0].querySelector("button")?.focus({ preventScroll: true });
    };
    const button = h("button", { class: "link more", click }, label(rest.length, isFirst));
    const fold = h("tbody", {}, h("tr", {}, h("td", { colspan: 9 }, button)));
    return [...groups.filter(isShown).flatMap(draw), ...(rest.length ? [fold] : [])];
  }

  private isOpen({ module }: ListedProgram): boolean {
    return module === this.sheet.session.overview.module;
  }

  private readonly row = ([program]: ListedProgram[]): HTMLElement[] => {
    const { name, module, source, recompiled, note } = program;
    const isOpen = this.isOpen(program);
    const canOpen = !isOpen && this.sheet.session.host.runner;
    const title = canOpen
      ? h("button", { class: "link", title: `Open ${module}`, click: () => this.open(String(module)) }, name)
      : h("span", {}, name, isOpen && h("span", { class: "count none" }, "open"));
    const figures = this.figures.map(([key, , say]) => {
      const amount = program[key] ?? (key === "devices" && program.total_seconds ? 1 : null);
      return h("td", { class: "figure" }, amount === null ? h("span", { class: "muted" }, "–") : say(amount));
    });
    const main = h(
      "tr",
      {},
      h("td", {}, title),
      h("td", { class: "muted" }, String(module)),
      this.hasSources && h("td", {}, source),
      ...figures,
      this.bar && h("td", { class: "bar" }, plainBar((program[this.bar[0]] ?? 0) / (this.bar[1] || 1))),
    );
    const below = (...words: Child[]) => h("tr", { class: "why" }, h("td", { colspan: 9 }, ...words));
    const more = [recompiled && below(...recompileNotice(recompiled)), note && below(h("i", {}, note))];
    return [h("tbody", { class: "program", "aria-current": isOpen || undefined }, main, ...more)];
  };

  /** It replaces the whole view. If that fails, the view stays and says why. */
  private async open(module: string): Promise<void> {
    if (this.isOpening) return;
    const { session } = this.sheet;
    this.isOpening = true;
    this.failure.textContent = "";
    session.showProgress([`Opening ${module}…`, null]);
    await session.host.runner?.open(module).catch(({ message }: Error) => {
      this.failure.textContent = `${module}: ${message}`;
      this.failure.scrollIntoView({ block: "nearest" });
      session.showProgress(null);
    });
    this.isOpening = false;
  }
}

const alone = (row: ListedProgram) => [row];

export function recompileNotice(why: string): Child[] {
  return [h("b", { class: "recompiled" }, "Recompiled"), " ", ...withCode(why)];
}

function open(sheet: Sheet): void {
  sheet.draw(async () => {
    if (!sheet.session.overview.programs) return [remark("This program was not opened from a list of them.")];
    return new ProgramTable(sheet, await sheet.session.ask("programs")).parts();
  });
}

export const programsTab: Tab = { name: "Programs", css, open };
