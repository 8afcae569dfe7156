// The answer in the toolbar: the time, the verdict, the peak memory and the findings. And the button that gets the first two.
import { type Child, fill, h, icon, plural } from "../common/dom";
import { duration, shortTarget, size } from "../common/units";
import { findingsOf } from "../data/findings";
import type { LastRun, RecordedRuns, ShownPeak, ShownReview } from "../data/generated";
import type { Setting } from "../data/host";
import { WAITING } from "../data/requests";
import { runsOf } from "../data/runs";
import type { Session } from "../data/session";
import type { Panes } from "./panes";

const MARKS = { agrees: "✓", noise: "✓", departs: "✗ differs", unchecked: "unchecked" };

/** Past this, the peak and the findings take long enough to keep a click waiting. */
const MOST_INSTRUCTIONS_UNASKED = 10_000;

interface Figure {
  parts: Child[];
  title: string;
}

const muted = (text: string) => h("span", { class: "muted" }, text);

const ofCall = ({ overview }: Session) => (overview.extent ? " of the whole program" : "");

/** The verdict at its shortest. */
export function verdictMark({ verdict, words }: LastRun): HTMLElement {
  return h("span", { class: `run-verdict ${verdict}`, role: "img", "aria-label": words, title: words }, MARKS[verdict]);
}

export function headline({ median }: LastRun): string {
  return median === null ? "Simulated" : duration(median);
}

/** It has no verdict, since a profile holds no result. */
function recordedFigure({ median, where }: RecordedRuns, session: Session): Figure {
  if (median === null) return { parts: [muted("no run recorded")], title: `Recorded ${where}` };
  return {
    parts: [h("b", {}, duration(median)), muted(" recorded")],
    title: `The median run${ofCall(session)}, recorded ${where}`,
  };
}

function runFigure(session: Session, panes: Panes): Figure | undefined {
  const { shown, isMeasuring, trouble } = runsOf(session);
  const { last, failure, doing, madeUp } = shown;
  if (isMeasuring) return { parts: ["Running…"], title: "Compiling and running" };
  if (trouble || failure) {
    const words = failure?.was_interrupted ? "Interrupted" : failure?.needs_gpu ? "No GPU to run on" : "Run failed";
    return { parts: [h("span", { class: "run-verdict departs" }, words)], title: trouble || (failure?.message ?? "") };
  }
  if (!last) return undefined;
  const isElsewhere = last.median !== null && last.target !== panes.target;
  const data = last.made_up ? "made-up data" : last.on_other_arguments ? "other arguments" : "";
  return {
    parts: [
      h("b", {}, headline(last)),
      isElsewhere ? ` on ${shortTarget(last.target)}` : shown.recorded && muted(" here"),
      " ",
      doing ? muted("checking…") : verdictMark(last),
      data && muted(` ${data}`),
    ],
    title: [`${headline(last)}${ofCall(session)}: ${last.method}`, !doing && `The result: ${last.words}`, madeUp]
      .filter(Boolean)
      .join("\n"),
  };
}

function peakFigure({ bytes, isEstimated, isPerDevice }: ShownPeak, target: string, session: Session): Figure {
  const basis = isEstimated ? "estimated" : "as the compiler planned it";
  return {
    parts: [muted("peak "), isEstimated && "≈ ", size(bytes), isPerDevice && muted("/device")],
    title: `${session.withExtent(`The most memory in use at once on ${target}`, ", ")}, with arguments and results, ${basis}. It is not measured.`,
  };
}

function findingsFigure({ findings }: ShownReview): Figure | null {
  const title = findings.map(({ kind, saving }) => `${kind}: saves ${saving}`).join("\n");
  const [count, noun] = plural(findings.length, "finding").split(" ");
  return findings.length ? { parts: [h("span", { class: "finding-mark" }, count), ` ${noun}`], title } : null;
}

const takesLong = ({ isLive, overview }: Session) =>
  isLive && (overview.isFirstLook || overview.instructions > MOST_INSTRUCTIONS_UNASKED);

function show(button: HTMLElement, figure?: Figure | false | null): void {
  button.hidden = !figure;
  button.title = figure ? figure.title : "";
  fill(button, figure && h("span", {}, ...figure.parts));
}

export class Figures {
  private readonly recorded = h("button", {
    class: "figure recorded-figure",
    hidden: true,
    click: () => this.openTab("Time"),
  });
  private readonly time = h("button", { class: "figure run-figure", click: () => this.openTab("Time") });
  private readonly peak = h("button", {
    class: "figure peak-figure",
    hidden: true,
    click: () => this.openTab("Memory"),
  });
  private readonly findings = h("button", {
    class: "figure findings-figure",
    hidden: true,
    click: () => findingsOf(this.session).reveal(),
  });
  private peakTarget?: string;
  private readonly waiting = h("span", { class: "kernel-busy", title: WAITING, hidden: true }, "Kernel busy: waiting…");
  readonly element = h(
    "span",
    { class: "answer" },
    this.recorded,
    h("span", { role: "status" }, this.waiting, this.time),
    this.peak,
    this.findings,
  );

  constructor(
    private readonly session: Session,
    private readonly panes: Panes,
    private readonly openTab: (name: string) => void,
  ) {
    runsOf(session).watch(() => this.render(), session.open);
    this.showFindings();
    session.host.runner?.watchWaiting?.((isWaiting) => {
      this.waiting.hidden = !isWaiting;
      this.render();
    }, session.open);
  }

  /** Also for when the panes have moved to another target. */
  render(): void {
    const { session, panes, waiting } = this;
    runsOf(session).follow(panes.target);
    const hasNotBegun = !waiting.hidden && runsOf(session).isAsked;
    const { recorded } = runsOf(session).shown;
    show(this.recorded, recorded && recordedFigure(recorded, session));
    show(this.time, !hasNotBegun && runFigure(session, panes));
    if (panes.target !== this.peakTarget) this.showPeak(panes.target);
  }

  private async showFindings(): Promise<void> {
    const { session } = this;
    const found = findingsOf(session);
    found.watch(() => show(this.findings, found.review && findingsFigure(found.review)), session.open);
    if (takesLong(session)) return;
    await session.firstScreen;
    // The Summary tab says why it failed.
    if (!session.open.aborted) setTimeout(() => found.fetch().catch(() => {}));
  }

  private async showPeak(target: string): Promise<void> {
    const { session } = this;
    this.peakTarget = target;
    show(this.peak, null);
    if (takesLong(session)) return;
    await session.firstScreen;
    const isWanted = () => target === this.peakTarget && !session.open.aborted;
    const peak = isWanted() && (await session.ask("peak", { target }).catch(() => null));
    if (isWanted()) show(this.peak, peak && peakFigure(peak, target, session));
  }
}

export function runButton(session: Session, { whyNoRun }: Setting): Child {
  if (!session.canRun) {
    const title = whyNoRun ?? (session.isLive && session.overview.cannotRun);
    return title && h("button", { class: "primary off", disabled: true, title }, icon("run"), "Run");
  }
  const runs = runsOf(session);
  // A disabled button would lose the focus, and with it the keyboard.
  const button = h("button", { class: "primary", click: () => runs.start() }, icon("run"), "Run");
  runs.watch(() => button.setAttribute("aria-disabled", String(runs.isBusy)), session.open);
  return button;
}
