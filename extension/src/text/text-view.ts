// A stage as highlighted, linked text. CodeMirror renders only the lines in sight.
import { standardKeymap } from "@codemirror/commands";
import { openSearchPanel, search, searchKeymap } from "@codemirror/search";
import { Compartment, EditorState, type Range, RangeSet, Text } from "@codemirror/state";
import {
  Decoration,
  EditorView,
  GutterMarker,
  gutter,
  gutterLineClass,
  keymap,
  lineNumbers,
  type ViewUpdate,
  WidgetType,
} from "@codemirror/view";
import type { Content } from "../common/content";
import { fill, h, iconButton, plural, refill } from "../common/dom";
import { noIr } from "../common/kernel-facts";
import { findingsOf } from "../data/findings";
import type { ShownFinding, StageKind, TextLine } from "../data/generated";
import { chip, type Reading } from "../data/heat";
import type { Choice } from "../data/lineages";
import type { Pose, TextSight } from "../data/poses";
import type { Session } from "../data/session";
import { outdent, quiet, tokens } from "./syntax";

const RULER_STEPS = 200;
const ROWS_IN_SIGHT = 24;

class HeatMarker extends GutterMarker {
  constructor(private readonly reading: Reading) {
    super();
  }

  override eq({ reading }: HeatMarker): boolean {
    return (
      reading.title === this.reading.title && reading.text === this.reading.text && reading.level === this.reading.level
    );
  }

  override toDOM(): Node {
    return chip(this.reading);
  }
}

class FindingMarker extends GutterMarker {
  private readonly title: string;

  constructor(private readonly found: [number, ShownFinding][]) {
    super();
    const words = found.map(([number, { kind, summary }]) => `${number}. ${kind}: ${summary.replaceAll("`", "")}`);
    this.title = words.join("\n");
  }

  override eq({ title }: FindingMarker): boolean {
    return title === this.title;
  }

  override toDOM(): Node {
    return h("span", { class: "finding-mark", title: this.title }, this.found.map(([k]) => k).join());
  }
}

class ChosenMarker extends GutterMarker {
  override elementClass = "chosen";
}

/** Words that stand under a line. */
export interface Note {
  /** Its index in the stage. */
  line: number;
  by: string;
  text: string;
}

class NoteWidget extends WidgetType {
  constructor(private readonly note: Note) {
    super();
  }

  override toDOM(): HTMLElement {
    return h("div", { class: "line-note" }, h("span", { class: "muted" }, `${this.note.by}: `), this.note.text);
  }
}

export class TextView implements Content {
  readonly element = h("div", { class: "text" });
  readonly controls = h("span", { class: "controls" });
  private readonly ruler = h("div", { class: "ruler", "aria-hidden": true });
  private readonly editor = new EditorView({ parent: this.element });
  private readonly stopListening: () => void;
  private readonly destroyed = new AbortController();
  private readonly kind: StageKind;
  /** For each row of the editor, its index in `lines`. */
  private shown: number[] = [];
  private litRows: number[] = [];
  /** The row that stepping goes on from. */
  private currentRow = -1;
  private notes: Note[] = [];
  private readonly noted = new Compartment();
  private readonly flagged = new Compartment();
  /** Noted as it changes, since an element that has left the page has lost it. */
  private scroll?: TextSight;

  constructor(
    protected readonly session: Session,
    private readonly stage: number,
    protected readonly lines: TextLine[],
  ) {
    this.kind = session.overview.stages[stage].kind;
    this.element.append(this.ruler);
    this.ruler.addEventListener("click", ({ clientY }) => {
      const { top, height } = this.ruler.getBoundingClientRect();
      this.reveal(Math.min(Math.floor(((clientY - top) / height) * this.shown.length), this.shown.length - 1));
    });
    this.editor.scrollDOM.addEventListener("scroll", () => this.noteScroll());
    this.stopListening = session.listen((change) => {
      if (change.what === "filter") this.attached();
      if (change.what === "selection") this.light(change.origin !== this);
      if (change.what === "heat") this.warm();
    });
    if (this.kind === "python") findingsOf(session).watch(() => this.editor.dispatch(), this.destroyed.signal);
  }

  attached({ scroll }: Pose = {}): void {
    const { kernel, showsNoise, overview } = this.session;
    const narrowed = kernel !== null && this.lines.some((line) => line[2] === kernel);
    this.shown = [];
    let afterBlank = true;
    this.lines.forEach(([text, , owner, noise], index) => {
      if ((noise && !showsNoise) || (narrowed && owner !== kernel) || (afterBlank && !text)) return;
      this.shown.push(index);
      afterBlank = !text;
    });
    const texts = this.shown.map((index) => outdent(this.lines[index][0], this.kind));
    const rows = showsNoise ? texts : texts.map((text) => quiet(text, this.kind));
    const extensions = [
      EditorState.readOnly.of(true),
      EditorView.contentAttributes.of({ "aria-label": overview.stages[this.stage].title, inputmode: "none" }),
      this.kind === "python" ? this.findingGutter() : [],
      lineNumbers({ formatNumber: (row) => this.numberOf(row - 1) }),
      gutter({
        class: "heat-gutter",
        lineMarker: (view, { from }) => {
          const reading = this.heatAt(view.state.doc.lineAt(from).number - 1);
          return reading ? new HeatMarker(reading) : null;
        },
        lineMarkerChange: () => true,
      }),
      search({ top: true }),
      scrollPaneOnly,
      this.noted.of([]),
      this.flagged.of([]),
      keymap.of([
        { key: "n", run: () => this.step(1), shift: () => this.step(-1) },
        ...searchKeymap,
        ...standardKeymap,
      ]),
      EditorView.decorations.of((view) => this.decorate(view)),
      EditorView.updateListener.of((update) => this.followCursor(update)),
    ];
    this.editor.setRoot(this.element.getRootNode() as ShadowRoot);
    this.editor.setState(EditorState.create({ doc: Text.of(rows.length ? rows : [""]), extensions }));
    this.drawNotes();
    this.light(true, true);
    // In a long module, the top holds only helpers.
    const entry = rows.findIndex((row) => row.startsWith("ENTRY "));
    if (!this.litRows.length && entry > ROWS_IN_SIGHT) this.scrollTo({ row: entry, hidden: 0, left: 0 });
    this.warm(true);
    this.scroll = scroll;
    if (scroll) this.scrollTo({ ...scroll, row: rowLike(scroll, rows) });
  }

  /** A click on a mark selects its line, and opens the list. */
  private findingGutter() {
    const findings = findingsOf(this.session);
    const rowAt = (from: number) => this.editor.state.doc.lineAt(from).number - 1;
    const at = (from: number) => findings.at(this.lines[this.shown[rowAt(from)]]?.[5]?.place ?? "");
    const click = (_: EditorView, { from }: { from: number }) => {
      if (!at(from).length) return false;
      this.select(rowAt(from));
      findings.reveal();
      return true;
    };
    return gutter({
      class: "finding-gutter",
      lineMarker: (_, { from }) => (at(from).length ? new FindingMarker(at(from)) : null),
      lineMarkerChange: () => true,
      domEventHandlers: { click },
    });
  }

  pose(): Pose {
    return { scroll: this.scroll };
  }

  destroy(): void {
    this.stopListening();
    this.destroyed.abort();
    this.editor.destroy();
  }

  /** Goes to the first note on a lit line or, with nothing selected, to the first of all. */
  protected annotate(notes: Note[]): void {
    this.notes = notes;
    const rows = this.drawNotes();
    const row = this.litRows.length ? rows.find((row) => this.isLit(row)) : rows[0];
    if (row !== undefined) this.reveal(row);
  }

  /** Gives their rows. */
  private drawNotes(): number[] {
    if (!this.notes.length) return [];
    const byLine = Map.groupBy(this.notes, ({ line }) => line);
    const placed = this.shown.flatMap((line, row) => byLine.get(line)?.map((note) => ({ note, row })) ?? []);
    const widgets = placed.map(({ note, row }) =>
      Decoration.widget({ widget: new NoteWidget(note), block: true, side: 1 }).range(
        this.editor.state.doc.line(row + 1).to,
      ),
    );
    this.editor.dispatch({ effects: this.noted.reconfigure(EditorView.decorations.of(Decoration.set(widgets))) });
    return placed.map(({ row }) => row);
  }

  choose(line: number): void {
    const { session } = this;
    const found = this.lines[line - 1];
    if (!found) return;
    if (found[3] && !session.showsNoise) session.showNoise(true);
    if (!this.shown.includes(line - 1)) session.narrow(null);
    const row = this.shown.indexOf(line - 1);
    if (row < 0) return;
    this.reveal(row);
    this.select(row);
  }

  private select(row: number): void {
    const line = { stage: this.stage, number: this.shown[row] + 1 };
    this.session.select(this.choiceAt(row), this, { whyInferred: this.whyInferred(row), line });
  }

  /** The one of the lit rows on which the selection was made, or -1. */
  private get chosenRow(): number {
    const { line, selection } = this.session;
    if (line?.stage === this.stage) return this.shown.indexOf(line.number - 1);
    if (this.kind !== "python" || !selection) return -1;
    return this.shown.findIndex((index) => this.lines[index][5] === selection.choice);
  }

  private lineageAt(row: number): number | null {
    return this.lines[this.shown[row]]?.[1] ?? null;
  }

  /** Python has the numbers of its own files. CodeMirror also asks for a row past the end, to size the gutter. */
  private numberOf(row: number): string {
    const index = this.shown[row];
    if (this.kind !== "python") return String((index ?? this.lines.length - 1) + 1);
    return index === undefined ? "" : String(this.lines[index][5]?.number ?? "");
  }

  /** What a click on the row selects. */
  private choiceAt(row: number): Choice | null {
    const python = this.lines[this.shown[row]]?.[5];
    return python?.members.length ? python : this.lineageAt(row);
  }

  private isLit(row: number): boolean {
    const line = this.lines[this.shown[row]];
    return (line && this.session.selection?.lights(line, this.kind, this.lines)) ?? false;
  }

  private isInferred(row: number): boolean {
    return this.lines[this.shown[row]]?.[4] ?? false;
  }

  private whyInferred(row: number): string {
    if (!this.isInferred(row)) return "";
    if (!this.session.isXla)
      return "LLVM lost this line's origin. It is inferred from the first line that uses its result.";
    if (this.kind === "hlo") {
      return "XLA kept neither this op's name nor its metadata. Its origin is inferred from the ops around it.";
    }
    return this.session.isKernel(this.lineageAt(row))
      ? "XLA wrote equal kernels once. That this code serves this kernel is inferred from their being equal."
      : "XLA's code has no debug lines. This line's op is inferred by matching the code's data flow to the fusion's.";
  }

  private get wasSimulated(): boolean {
    return this.session.simulated?.stages.includes(this.stage) ?? false;
  }

  private get hasOwnHeat(): boolean {
    return this.session.metric === "time" ? this.kind === "python" : this.wasSimulated;
  }

  private heatAt(row: number): Reading | undefined {
    const { session } = this;
    // The members of a kernel would only repeat its time.
    const isMember =
      session.metric === "time" && this.lines[this.shown[row]]?.[2] && !session.isKernel(this.lineageAt(row));
    if (this.kind === "hlo") return isMember ? undefined : session.heatOfOp(this.lineageAt(row));
    return this.hasOwnHeat && session.metric ? session.heat?.ofLine(session.metric, this.shown[row] + 1) : undefined;
  }

  private get faultyRow(): number {
    return this.wasSimulated ? this.shown.indexOf((this.session.simulated?.fault?.line ?? 0) - 1) : -1;
  }

  /** Shows the heat. PTX scrolls to a fault, or else to the hottest line: of the selection, if it has any. */
  private warm(isDrawn = false): void {
    const { heat, metric } = this.session;
    const isHeated = heat && metric && (this.kind === "hlo" || this.hasOwnHeat);
    this.element.dataset.heat = isHeated ? metric : "";
    this.light(false, isDrawn);
    if (this.faultyRow >= 0) this.reveal(this.faultyRow);
    else if (this.wasSimulated) {
      const isCandidate = (row: number) => !this.litRows.length || this.isLit(row);
      const levels = this.shown.map((_, row) => (isCandidate(row) ? (this.heatAt(row)?.level ?? -1) : -1));
      const most = levels.reduce((a, b) => Math.max(a, b), -1);
      if (most >= 0) this.reveal(levels.indexOf(most));
    }
  }

  private decorate(view: EditorView) {
    const marks: Range<Decoration>[] = [];
    const { doc } = view.state;
    const { faultyRow, chosenRow } = this;
    for (let row = doc.lineAt(view.viewport.from).number; row <= doc.lineAt(view.viewport.to).number; row++) {
      const { from, text } = doc.line(row);
      const choice = this.choiceAt(row - 1);
      const isPython = choice !== null && typeof choice === "object";
      const hue = this.session.lineages.hue(isPython ? (choice.own.at(-1) ?? choice.members[0]) : choice);
      if (row - 1 === chosenRow) {
        marks.push(Decoration.line({ class: "chosen", attributes: { "aria-current": "true" } }).range(from));
      }
      if (hue !== undefined) {
        marks.push(Decoration.line({ class: "tinted", attributes: { style: `--hue:${hue}` } }).range(from));
      }
      if (this.isLit(row - 1)) marks.push(Decoration.line({ class: "lit" }).range(from));
      if (this.isInferred(row - 1)) {
        marks.push(
          Decoration.line({ class: "inferred", attributes: { title: this.whyInferred(row - 1) } }).range(from),
        );
      }
      if (row - 1 === faultyRow) marks.push(Decoration.line({ class: "faulty" }).range(from));
      for (const [start, end, token] of tokens(text, this.kind)) {
        marks.push(Decoration.mark({ class: `token-${token}` }).range(from + start, from + end));
      }
    }
    return Decoration.set(marks, true);
  }

  private followCursor(update: ViewUpdate): void {
    if (!update.transactions.some((transaction) => transaction.isUserEvent("select"))) return;
    this.currentRow = update.state.doc.lineAt(update.state.selection.main.from).number - 1;
    this.noteScroll();
    this.select(this.currentRow);
  }

  /** `isDrawn`: the editor has just drawn its lines, with the present selection and heat. */
  private light(scroll: boolean, isDrawn = false): void {
    this.litRows = [...this.shown.keys()].filter((row) => this.isLit(row));
    const { chosenRow } = this;
    const flags = chosenRow < 0 ? [] : [new ChosenMarker().range(this.editor.state.doc.line(chosenRow + 1).from)];
    const effects = this.flagged.reconfigure(gutterLineClass.of(RangeSet.of(flags)));
    if (flags.length || !isDrawn) this.editor.dispatch({ effects });
    // The longest run is mostly the op's own work, where the first may be only a loop's head.
    const [longest] = this.runs().sort((a, b) => b.length - a.length);
    const row = chosenRow < 0 ? (this.innermostRow() ?? longest?.[0]) : chosenRow;
    if (scroll && row !== undefined) this.reveal(row);
    const steps = new Set(this.litRows.map((row) => Math.floor((row / this.shown.length) * RULER_STEPS)));
    fill(
      this.ruler,
      ...[...steps].map((step) =>
        h("i", {
          style: `top:${(step / RULER_STEPS) * 100}%;height:${100 / Math.min(this.shown.length, RULER_STEPS)}%`,
        }),
      ),
    );
    const count = this.litRows.length;
    const inferred = this.litRows.filter((row) => this.isInferred(row)).length;
    const lines = plural(count, "line") + (inferred ? `, ${inferred} inferred` : "");
    const found = this.lightsOnlyKernels ? `none traced to it; ${lines} of its kernel` : lines;
    refill(
      this.controls,
      this.session.selection && h("span", { class: "muted" }, count ? found : this.noMatch),
      count > 1 && iconButton("up", "Previous match (Shift+N)", () => this.step(-1)),
      count > 1 && iconButton("down", "Next match (N)", () => this.step(1)),
      iconButton("search", "Find in this stage", () => openSearchPanel(this.editor)),
    );
  }

  /** Of Python: the line that made the selection, rather than one that called it. */
  private innermostRow(): number | undefined {
    const { selection } = this.session;
    const pythonAt = (row: number) => this.lines[this.shown[row]][5];
    if (this.kind !== "python") return undefined;
    return this.litRows.find((row) => pythonAt(row)?.own.some((id) => selection?.ancestors.has(id)));
  }

  /** The selection is of ops in a fusion, and no line of code could be traced to them. */
  private get lightsOnlyKernels(): boolean {
    const { selection, isXla } = this.session;
    if (!selection || !isXla || this.kind === "hlo" || this.kind === "buffers") return false;
    const isKernel = typeof selection.choice === "number" && this.session.isKernel(selection.choice);
    return !isKernel && !this.litRows.some((row) => selection.lightsOps(this.lines[this.shown[row]]));
  }

  /** Why the selection lights nothing here. */
  private get noMatch(): string {
    const kernels = this.session.selectedKernels();
    const isCode = this.kind !== "buffers" && this.session.overview.stages[this.stage].target !== null;
    return isCode && kernels.length && kernels.every(({ library }) => library)
      ? noIr(kernels[0])
      : "no lines of its own";
  }

  /** The lit rows, grouped where they follow each other. */
  private runs(): number[][] {
    const runs: number[][] = [];
    for (const row of this.litRows) {
      const last = runs.at(-1);
      if (last?.at(-1) === row - 1) last.push(row);
      else runs.push([row]);
    }
    return runs;
  }

  /** Goes to the next run of lit lines, and round again after the last. */
  private step(direction: 1 | -1): boolean {
    const starts = this.runs().map(([start]) => start);
    if (direction < 0) starts.reverse();
    const row = starts.find((start) => (start - this.currentRow) * direction > 0) ?? starts[0];
    if (row !== undefined) this.reveal(row);
    return true;
  }

  private reveal(row: number): void {
    this.currentRow = row;
    const { from } = this.editor.state.doc.line(row + 1);
    this.editor.dispatch({ selection: { anchor: from }, effects: EditorView.scrollIntoView(from, { y: "center" }) });
  }

  private scrollTo({ row, hidden, left }: Omit<TextSight, "text">): void {
    const { from } = this.editor.state.doc.line(row + 1);
    this.currentRow = row;
    const effects = EditorView.scrollIntoView(from, { y: "start", yMargin: -hidden, xMargin: left });
    this.editor.dispatch({ selection: { anchor: from }, effects });
  }

  private noteScroll(): void {
    const { editor } = this;
    const { scrollTop, scrollLeft, clientHeight } = editor.scrollDOM;
    if (!clientHeight) return;
    const { from, top } = editor.lineBlockAtHeight(scrollTop);
    const { number, text } = editor.state.doc.lineAt(from);
    this.scroll = { row: number - 1, text, hidden: scrollTop - top, left: scrollLeft };
  }
}

/** The nearest row with the same text, since an edit moves lines. Failing that, the row at the same height. */
function rowLike({ row, text }: TextSight, rows: string[]): number {
  const alike = row ? [rows.lastIndexOf(text, row), rows.indexOf(text, row)].filter((found) => found >= 0) : [];
  return alike.sort((a, b) => Math.abs(a - row) - Math.abs(b - row))[0] ?? Math.max(Math.min(row, rows.length - 1), 0);
}

/** Scrolls the pane alone, and aims at the part of it that is in sight. CodeMirror would move the notebook too. */
const scrollPaneOnly = EditorView.scrollHandler.of((view, range, { y, yMargin, xMargin }) => {
  if (y === "nearest") return false;
  const { top, bottom, height } = view.scrollDOM.getBoundingClientRect();
  const [first, last] = [Math.max(top, 0), Math.min(bottom, window.innerHeight)];
  const inSight = first < last ? first - top + 0.45 * (last - first) : 0.45 * height;
  const [above, left] = y === "start" ? [yMargin, xMargin] : [inSight, 0];
  view.scrollDOM.scrollTo({ top: view.lineBlockAt(range.head).top - above, left });
  return true;
});
