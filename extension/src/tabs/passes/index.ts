// What each pass did: the timeline on the left, and beside it the selection's history or LLVM's remarks.

import { type Child, choices, h, plural, refill } from "../../common/dom";
import { shortTarget } from "../../common/units";
import type { HloTimeline, LlvmRemark, TimelineStep } from "../../data/generated";
import { chip } from "../../data/heat";
import * as data from "../../data/passes";
import type { Session } from "../../data/session";
import type { Place } from "../../frame/pane";
import { diffCss } from "../../text/diff";
import { nothing, remark, type Sheet, type Tab } from "../tab";
import { inWords, ofSelection } from "./history";
import css from "./passes.css";

const MOST_ENTRIES = 200;
const NO_LLVM = "XLA does not show LLVM's single passes or its remarks. ";

/** What the tab keeps while it is closed. */
interface Settings {
  level: "HLO" | "LLVM";
  showsUnchanged: boolean;
  wantsHistory: boolean;
  kernel?: string;
  target?: string;
}
const kept = new WeakMap<Session, Settings>();

function chooser(
  label: string,
  options: string[],
  chosen: string,
  choose: (value: string) => void,
  name = (value: string) => value,
) {
  const select: HTMLSelectElement = h("select", { "aria-label": label, change: () => choose(select.value) });
  for (const option of options) select.add(new Option(name(option), option, false, option === chosen));
  return select;
}

class PassesSheet {
  private readonly bar = h("div", { class: "passes-bar" });
  private readonly list = h("div", { class: "passes-list" });
  private readonly side = h("div", { class: "passes-side" });
  readonly element = h("div", { class: "passes-sheet" }, this.bar, this.list, this.side);
  private readonly session: Session;
  private readonly settings: Settings;
  /** The rows of the passes that changed something, by their result. */
  private rows = new Map<number, HTMLElement>();
  private turn = 0;

  constructor(
    private readonly sheet: Sheet,
    private readonly timeline: HloTimeline,
  ) {
    this.session = sheet.session;
    this.settings = kept.get(this.session) ?? { level: "HLO", showsUnchanged: false, wantsHistory: false };
    kept.set(this.session, this.settings);
    this.list.addEventListener("keydown", (event) => this.press(event));
    sheet.on(["selection", "filter"], () => {
      const { level, kernel } = this.settings;
      if (level === "LLVM" && data.kernelInView(this.session, kernel) !== kernel) this.follow();
      else this.drawSide();
    });
    this.follow();
  }

  private follow(changes: Partial<Settings> = {}): void {
    const { llvmTargets } = this.timeline;
    const target = [this.settings.target, this.sheet.panes.target].find((each) => llvmTargets.includes(each ?? ""));
    this.set({
      kernel: data.kernelInView(this.session, this.settings.kernel),
      target: target ?? llvmTargets[0],
      ...changes,
    });
  }

  private async set(changes: Partial<Settings>): Promise<void> {
    const { level, kernel, target } = Object.assign(this.settings, changes);
    const turn = ++this.turn;
    this.drawBar();
    this.rows = new Map();
    if (level === "HLO") this.drawList(this.timeline.steps, (stage) => ({ stage, form: "diff" }));
    else if (!kernel || !target) refill(this.list, this.whyNoLlvm());
    else {
      refill(this.list, remark(`Watching LLVM compile ${kernel}…`));
      refill(this.side);
      const found = await data.llvmTimeline(this.session, target, kernel).catch((error: Error) => error);
      if (turn !== this.turn) return;
      const stage = this.stageOf("llvm-optimised");
      if (found instanceof Error) refill(this.list, remark(found.message));
      else if (!found.steps.length) refill(this.list, remark(`${kernel} has no LLVM IR for ${target}.`));
      else this.drawList(found.steps, (index, name) => ({ stage, form: "diff", run: { kernel, index, name } }));
    }
    this.drawSide();
  }

  private stageOf(name: string): number {
    const { target } = this.settings;
    return this.session.overview.stages.findIndex(
      (stage) => stage.name === name && (!target || stage.target === target),
    );
  }

  private whyNoLlvm(): HTMLElement {
    if (!this.session.isXla) return remark("This module has no kernel with LLVM IR.");
    const stage = this.stageOf("llvm-optimised");
    const click = () => this.sheet.panes.show({ stage, form: "diff" });
    const hasBoth = stage >= 0 && this.stageOf("llvm") >= 0;
    return remark(NO_LLVM, hasBoth && h("button", { class: "link", click }, "Show what they did together"));
  }

  private drawBar(): void {
    const { level, kernel, target, showsUnchanged } = this.settings;
    const { llvmTargets } = this.timeline;
    const box: HTMLInputElement = h("input", {
      type: "checkbox",
      change: () => this.set({ showsUnchanged: box.checked }),
    });
    box.checked = showsUnchanged;
    const hadFocus = this.bar.querySelector("input:focus");
    const levels = (["HLO", "LLVM"] as const).map((each): [Settings["level"], string] => [each, each]);
    const pickers = level === "LLVM" &&
      kernel &&
      target && [
        chooser("Kernel to watch", data.kernelsWithIr(this.session), kernel, (kernel) => this.set({ kernel })),
        chooser("Target to watch", llvmTargets, target, (target) => this.set({ target }), shortTarget),
      ];
    refill(
      this.bar,
      choices("Passes of", levels, level, (level) => this.follow({ level })),
      ...(pickers || []),
      h("label", {}, box, "Unchanged passes"),
    );
    if (hadFocus) box.focus();
  }

  private drawList(steps: TimelineStep[], placeOf: (result: number, name: string) => Place): void {
    const longest = Math.max(...steps.map(({ took }) => took?.[0] ?? 0));
    const isXla = this.session.isXla;
    const title = isXla ? "Measured once, with the writing of its dump" : "Measured once";
    const shown = steps.filter(({ result }) => result !== null || this.settings.showsUnchanged);
    const rows = shown.map(({ name, unit, result, took, instructions, growth }) => {
      const place = result === null ? undefined : placeOf(result, name);
      const click = () => {
        if (place) this.sheet.panes.show(place);
        for (const other of this.rows.values()) other.ariaCurrent = other === row ? "true" : null;
      };
      const label = place ? h("button", { class: "link", click }, name) : name;
      const row = h(
        "tr",
        { class: place ? undefined : "muted", "aria-current": place && Boolean(this.sheet.panes.showing(place)) },
        h("td", { title: `${name} ${unit}` }, label, unit && h("span", { class: "muted" }, ` ${unit}`)),
        h("td", {}, took && chip({ text: took[0] ? took[1] : "≈ 0", level: took[0] / (longest || 1), title })),
        h("td", {}, instructions?.toLocaleString("en")),
        h(
          "td",
          {},
          place ? growth?.toLocaleString("en", { signDisplay: "exceptZero" }).replace("-", "−") : "unchanged",
        ),
      );
      if (result !== null) this.rows.set(result, row);
      return row;
    });
    const heads = ["Pass", longest > 0 && "Measured", "Instructions", "Change"].map((text) => h("th", {}, text));
    const notes = [
      `${this.rows.size} of ${plural(steps.length, "pass", "passes")} changed the code. A click opens the diff.`,
      isXla && !longest && "A dump has no times, and only the passes that changed something.",
    ];
    const table = h("table", { class: "passes" }, h("thead", {}, h("tr", {}, ...heads)), h("tbody", {}, ...rows));
    refill(this.list, table, remark(notes.filter(Boolean).join(" ")));
  }

  /** The arrow keys walk through the diffs. */
  private press(event: KeyboardEvent): void {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const buttons = [...this.list.querySelectorAll<HTMLElement>("td button")];
    const next = step && buttons[buttons.indexOf(event.target as HTMLElement) + step];
    if (!next) return;
    event.preventDefault();
    next.focus();
    next.click();
  }

  private async drawSide(): Promise<void> {
    const { rows, session } = this;
    const { selection } = session;
    const isHlo = this.settings.level === "HLO";
    const [children, lit] = await (isHlo ? this.history() : this.remarks()).catch(
      ({ message }: Error): [Child[], number[]] => [[isHlo && remark(message)], []],
    );
    if (rows !== this.rows || selection?.choice !== session.selection?.choice) return;
    refill(this.side, ...children);
    for (const [result, row] of rows) row.classList.toggle("lit", lit.includes(result));
  }

  private async history(): Promise<[Child[], number[]]> {
    const { session, settings } = this;
    const { selection, overview } = session;
    if (!selection) return [[remark("Select an op to see which pass made it, or removed it.")], []];
    const heading = h("h4", {}, `What the passes did to ${selection.name}`);
    if (this.timeline.historyWaits && session.isLive && !settings.wantsHistory) {
      const ask = h("button", { class: "link", click: () => this.set({ wantsHistory: true }) }, "Find out");
      return [[heading, remark("That takes reading the module after every pass. ", ask)], []];
    }
    const found = ofSelection(session, await data.rewrites(session));
    const entries = found.slice(0, MOST_ENTRIES).map((rewrite) => {
      const [stage, , rule] = rewrite;
      const name = this.timeline.steps.find(({ result }) => result === stage)?.name ?? overview.stages[stage].name;
      const open = h(
        "button",
        { class: "link", click: () => this.rows.get(stage)?.querySelector("button")?.click() },
        name,
      );
      const by = rule && rule !== name && h("span", { class: "muted" }, ` · ${rule.replaceAll("_", " ")}`);
      return h("li", {}, h("div", {}, open, by), h("div", {}, ...inWords(session, rewrite)));
    });
    const notes = [
      !found.length && "No pass changed it.",
      found.length > MOST_ENTRIES && `The first ${MOST_ENTRIES} of ${found.length}.`,
      session.isXla && "XLA keeps no log of rules. This is inferred from the modules between its passes.",
    ];
    return [[heading, h("ol", {}, ...entries), remark(notes.filter(Boolean).join(" "))], found.map(([stage]) => stage)];
  }

  private async remarks(): Promise<[Child[], number[]]> {
    const { session } = this;
    const { kernel, target } = this.settings;
    if (!kernel || !target) return [[], []];
    const { remarks, whyFew } = await data.llvmTimeline(session, target, kernel);
    const place: Place = { stage: this.stageOf("llvm"), form: "remarks" };
    const isLit = ({ lineage }: LlvmRemark) => session.selection?.lights(["", lineage, null, false, false], "llvm");
    const entries = remarks.slice(0, MOST_ENTRIES).map((each) => {
      const { pass, message, lineage } = each;
      const click = () => {
        session.select(lineage);
        this.sheet.panes.show(place);
      };
      const op =
        lineage !== null && h("button", { class: "link", click }, h("code", {}, session.lineages.get(lineage).name));
      const head = h("div", {}, op, h("span", { class: "muted" }, op ? ` · ${pass}` : pass));
      return h("li", { class: isLit(each) ? "lit" : undefined }, head, message);
    });
    const show = h("button", { class: "link", click: () => this.sheet.panes.show(place) }, "Show on their lines");
    const heading = h("h4", {}, `${plural(remarks.length, "remark")} by LLVM`, remarks.length > 0 && show);
    return [[heading, h("ol", {}, ...entries), remark(whyFew)], remarks.filter(isLit).map(({ run }) => run)];
  }
}

export const passesTab: Tab = {
  name: "Passes",
  css: css + diffCss,
  count: ({ overview }) => Math.max(overview.stages.filter(({ kind }) => kind === "hlo").length - 1, 0),
  open: (sheet) =>
    sheet.draw(async () => {
      const timeline = await data.timeline(sheet.session);
      if (!timeline.steps.length) return nothing(sheet.session, "There is no module from after a pass.");
      return [new PassesSheet(sheet, timeline).element];
    }),
};
