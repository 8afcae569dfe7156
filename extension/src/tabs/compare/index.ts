// What changed between another compilation, a, and this one, b. explorer/view/tabs/changes.py answers.

import { type Child, fill, h, icon, plural } from "../../common/dom";
import type { ShownComparison, ShownCounters, ShownTime } from "../../data/generated";
import type { Keywords } from "../../data/session";
import { Diff } from "../../text/diff";
import { remark, type Sheet, type Tab } from "../tab";
import css from "./compare.css";
import { Groups } from "./groups";
import { hasLines, placesTable } from "./places";

function load(sheet: Sheet, keywords: Keywords<"comparison"> = {}): void {
  sheet.draw(async () => {
    const { session } = sheet;
    // A button's failure must not take the sheet, and the button, with it.
    let fault: Child;
    const summary = await session.ask("comparison", keywords).catch((error: Error) => {
      fault = h("pre", { class: "message", role: "alert" }, error.message);
      return session.ask("comparison");
    });
    if (!summary) return [...(await offer(sheet)), fault];
    const simulated = summary.counters ? counters(summary.counters) : [];
    const details = new Details(sheet, summary, await placesTable(sheet, summary));
    return [...verdicts(sheet, summary), fault, ...sides(summary), ...simulated, details.element];
  });
}

function once(label: Child[], act: () => void, kind = "primary"): HTMLElement {
  const click = () => {
    button.disabled = true;
    act();
  };
  const button = h("button", { class: kind, click }, ...label);
  return button;
}

async function offer(sheet: Sheet): Promise<Child[]> {
  const { isLive, isXla, overview } = sheet.session;
  const hasLeft = isLive && (await sheet.session.ask("detour")).hasLeftComparison;
  const ways = sheet.session.canRun
    ? "Change an option, or call explorer.compare(a, b)."
    : "In Python, explorer.compare(a, b) sets this beside another program or trace.";
  const other = `Compare with ${isXla ? "our compiler" : "XLA"}`;
  return [
    hasLeft
      ? remark("You have left the comparison, and see only b. Back, in the toolbar, returns to it.")
      : remark(`There is nothing to compare with yet. ${ways}`),
    isLive &&
      overview.canSwitch &&
      h(
        "p",
        {},
        once([other], () => load(sheet, { switch: true })),
      ),
  ];
}

function spread({ low, median, high, text, range, runs }: ShownTime, longest: number): HTMLElement {
  const percent = (seconds: number) => `${(100 * seconds) / longest}%`;
  const title = `The median of ${plural(runs, "run")}. The middle half of them took ${range}.`;
  const box = h("i", { style: `left:${percent(low)};width:${percent(high - low)}` });
  const bar = h("span", { class: "spread" }, h("span", { style: `width:${percent(median)}` }), box);
  return h(
    "span",
    { class: "time", title },
    bar,
    h("b", {}, text),
    h("span", { class: "muted range" }, `half in ${range}`),
  );
}

function sides({ sides, isRecorded, extents, sent = [] }: ShownComparison): Child[] {
  const longest = Math.max(...sides.map(({ time }) => time?.high ?? 0));
  const counts = ["Kernels", "Work", "Traffic", "Peak memory", ...(sent.length ? ["Sent"] : [])];
  const heads = ["", "", ...counts, ...(longest ? [isRecorded ? "Recorded time" : "Measured time"] : [])];
  const rows = sides.map(({ label, kernels, work, traffic, note, peak, time }, index) => {
    const name = h("b", {}, index ? "+ b" : "− a");
    const totals = [work, traffic].map((figure) => h("span", { title: note || undefined }, figure, note && "*"));
    const figures = [String(kernels), ...totals, peak, ...sent.slice(index, index + 1)];
    const cells = [name, label, ...figures, ...(longest ? [time && spread(time, longest)] : [])];
    return h("tr", {}, ...cells.map((cell) => h("td", {}, cell)));
  });
  const head = h("thead", {}, h("tr", {}, ...heads.map((text) => h("th", {}, text))));
  const notes = [...new Set(sides.map(({ note }) => note))].flatMap((note) => (note ? `* ${note}.` : []));
  if (extents) notes.unshift(extents);
  return [h("table", { class: "sides" }, head, h("tbody", {}, ...rows)), notes.length > 0 && remark(notes.join(" "))];
}

function verdicts(sheet: Sheet, summary: ShownComparison): Child[] {
  const { results, times, kernelTimes, canSimulate, counters, isRecorded } = summary;
  const { isLive, canRun } = sheet.session;
  const label = results ? "Time the kernels" : "Run both";
  const run =
    (isRecorded ? canRun && !results : !kernelTimes) && once([icon("run"), label], () => load(sheet, { run: true }));
  const simulate =
    canSimulate && !counters && once([icon("heat"), "Simulate both"], () => load(sheet, { simulate: true }), "plain");
  const buttons = isLive && (run || simulate) && h("p", { class: "both" }, run, simulate);
  if (!times) return [buttons || remark("The two had not been run when this was saved.")];
  const sign = results?.agrees === null ? "" : results?.agrees ? "✓ " : "✗ ";
  const lines = [
    results && labelled("Results: ", `${sign}${results.summary}.`),
    labelled("Times: ", `${times}.`),
    kernelTimes && summary.sides.every(({ time }) => time) && labelled("Kernels: ", `${kernelTimes.summary}.`),
    kernelTimes?.by_place && labelled(hasLines(kernelTimes) ? "Lines: " : "Scopes: ", `${kernelTimes.by_place}.`),
  ];
  return [h("div", { class: "verdicts" }, h("div", {}, ...lines), buttons)];
}

function labelled(label: string, text: string): HTMLElement {
  return h("div", { class: "labelled" }, h("span", { class: "muted" }, label), h("span", {}, text));
}

function counters({ summary, titles, sides, notes }: ShownCounters): Child[] {
  const heads = ["", ...titles].map((title) => h("th", {}, title));
  const rows = sides.map((cells, index) =>
    h("tr", {}, h("td", {}, h("b", {}, index ? "+ b" : "− a")), ...cells.map((cell) => h("td", {}, cell))),
  );
  const table = h("table", {}, h("thead", {}, h("tr", {}, ...heads)), h("tbody", {}, ...rows));
  const words = [labelled("Simulated: ", `${summary}.`), ...notes.map((note) => h("div", { class: "muted" }, note))];
  return [h("div", { class: "counters" }, table, h("div", {}, ...words))];
}

/** The matched kernels, beside the diff of one stage. */
class Details {
  readonly element: HTMLElement;
  private readonly groups: Groups;
  private readonly chooser = h("select", { "aria-label": "Stage to compare", change: () => this.showDiff() });
  private readonly scope = h("span", { class: "muted long" });
  private readonly listing = h("div", { class: "listing" });
  private diff?: Diff;
  private turn = 0;

  constructor(
    private readonly sheet: Sheet,
    private readonly summary: ShownComparison,
    places: Child,
  ) {
    const { groups, stages, kernelTimes } = summary;
    this.groups = new Groups(summary, (group) => this.narrow(group));
    const table = groups.length ? this.groups.element : remark("Neither has a kernel.");
    for (const [name] of stages) this.chooser.add(new Option(name, name, false, name === "fusion"));
    const changes = h("div", { class: "stage-diff" }, h("header", {}, this.chooser, this.scope), this.listing);
    const method = remark(kernelTimes?.notes.join(" "));
    const kind = `compared${kernelTimes?.kernels ? " timed" : ""}${stages.length ? "" : " without-diff"}`;
    const tables = h("div", { class: "groups" }, places, table, method);
    this.element = h("div", { class: kind }, tables, stages.length > 0 && changes);
    sheet.on(["selection"], (change) => this.light("origin" in change && change.origin === this));
    this.light(true);
    this.showDiff();
  }

  private narrow(group: number | null): void {
    const members = group === null ? [] : this.summary.groups[group].lineages;
    const several = { place: "Compared kernels", number: 0, members, own: members };
    this.sheet.session.select(members.length > 1 ? several : (members[0] ?? null), this);
    this.showDiff();
  }

  private async showDiff(): Promise<void> {
    const { session } = this.sheet;
    if (!this.summary.stages.length) return;
    const [stage, kind] = this.summary.stages[this.chooser.selectedIndex];
    const group = this.summary.groups.length > 1 ? this.groups.chosen : null;
    const turn = ++this.turn;
    this.scope.textContent = group === null ? "All kernels. A row narrows this." : "The marked row's kernels.";
    fill(this.listing, remark("Comparing…"));
    const answer = await session.ask("comparison-diff", { stage, group }).catch((error: Error) => error.message);
    if (turn !== this.turn) return;
    this.diff = undefined;
    if (typeof answer === "string") return fill(this.listing, remark(answer));
    const notes = answer.flatMap((row) => (row.mark === "note" ? [remark(row.text)] : []));
    const rows = answer.flatMap((row) => (row.mark === "note" ? [] : [row]));
    if (rows.every(({ mark }) => mark === "same" || mark === "gap")) {
      return fill(this.listing, remark("No difference, apart from names."), ...notes);
    }
    this.diff = new Diff(rows, kind, ({ lineage }) => session.select(lineage ?? null, this));
    fill(this.listing, ...notes, this.diff.element);
    this.light(true);
  }

  private light(isOwn: boolean): void {
    const { selection } = this.sheet.session;
    this.groups.light(selection);
    // A kernel's selection would light all of its lines, and hide which of them changed.
    const choice = selection?.choice ?? null;
    const isWhole = this.sheet.session.isKernel(typeof choice === "object" ? (choice?.members[0] ?? null) : choice);
    const first = this.diff?.light(({ lineage }) => !isWhole && (selection?.has(lineage ?? null) ?? false), !isOwn);
    if (first && !isOwn) this.listing.scrollTop = first.offsetTop - this.listing.clientHeight / 3;
  }
}

export const compareTab: Tab = { name: "Compare", css, open: (sheet) => load(sheet) };
