// The top row: what is shown, what a run found, and what can be done. It never wraps, and only its left part gives way.

import { h, icon, iconButton, plural, refill } from "../common/dom";
import { shortTarget } from "../common/units";
import { findingsOf } from "../data/findings";
import type { Runner, Setting } from "../data/host";
import { runsOf } from "../data/runs";
import type { Session } from "../data/session";
import { detourChip } from "./detour";
import { Figures, runButton } from "./figures";
import type { Maximiser } from "./maximise";
import { moreMenu, SIMULATE } from "./menu";
import { notesChip, type Problems } from "./notices";
import type { Panes } from "./panes";

interface Neighbours {
  panes: Panes;
  maximiser: Maximiser;
  problems: Problems;
  openTab(name: string): void;
  revealTab(name: string): void;
}

export class Toolbar {
  readonly element = h("div", { class: "toolbar" });
  private readonly figures: Figures;
  private readonly target?: HTMLSelectElement;
  private readonly simulate?: HTMLElement;
  private readonly maximise = h("span");

  constructor(
    private readonly session: Session,
    private readonly neighbours: Neighbours,
    setting: Setting,
  ) {
    const { host, overview } = session;
    const { panes, problems, openTab } = neighbours;
    this.figures = new Figures(session, panes, openTab);
    findingsOf(session).reveal = () => neighbours.revealTab("Summary");
    const targets = overview.targets.filter((target) => overview.stages.some((stage) => stage.target === target));
    if (targets.length > 1) this.target = this.targetChooser(targets);
    if (host.runner && session.canSimulate) this.simulate = this.simulateButton(host.runner);
    const { programs = 0 } = overview;
    const fixed = (title: string, text: string) => h("span", { class: "fixed", title }, text);
    const subject = h(
      "div",
      { class: "subject" },
      h("b", { class: "name long", title: overview.name }, overview.name),
      programs > 1 && this.programsChip(programs),
      overview.tab === "Compare" && this.comparisonChip(),
      detourChip(session, problems, setting),
      host.runner && overview.canSwitch ? this.compilerChooser(host.runner) : fixed("The compiler", overview.compiler),
      this.target ?? (targets.length > 0 && fixed("The target", shortTarget(targets[0]))),
      notesChip(session, setting),
    );
    this.element.append(
      subject,
      this.figures.element,
      this.simulate ?? "",
      runButton(session, setting) || "",
      h("span", { class: "controls" }, moreMenu(session, panes, problems, setting), this.maximise),
    );
  }

  render(): void {
    const { panes, maximiser } = this.neighbours;
    const { overview, host } = this.session;
    this.figures.render();
    if (this.target) this.target.value = panes.target;
    // It is rare until a GPU's code is looked at, and is always in the menu.
    if (this.simulate) {
      this.simulate.hidden = !overview.stages.some(({ kind, target }) => kind === "ptx" && target === panes.target);
    }
    const { isFilling } = maximiser;
    const label = isFilling ? "Back to the notebook" : "Maximise";
    const toggle = () => maximiser.fill(!isFilling);
    refill(this.maximise, !host.fillsPage && iconButton(isFilling ? "restore" : "maximise", label, toggle));
  }

  private comparisonChip(): HTMLElement {
    const title = "This compares two programs, a and b. The panes and the figures are b's. Click for what differs.";
    const click = () => this.neighbours.revealTab("Compare");
    const parts = [h("b", {}, "Comparison"), h("span", { class: "spare" }, "showing b"), h("u", {}, "a vs b")];
    return h("button", { class: "chip comparison", title, click }, ...parts);
  }

  private targetChooser(targets: string[]): HTMLSelectElement {
    const change = (): void => this.neighbours.panes.retarget(chooser.value);
    const options = targets.map((target) => new Option(shortTarget(target), target));
    const chooser = h("select", { "aria-label": "Target", title: "The target", change }, ...options);
    return chooser;
  }

  private programsChip(count: number): HTMLElement {
    const { module } = this.session.overview;
    const title = `This is ${module}. Click for the list of all ${plural(count, "program")}.`;
    const click = () => this.neighbours.revealTab("Programs");
    const words = h("span", {}, `1 of ${count.toLocaleString("en")}`, h("span", { class: "spare" }, " programs"));
    return h("button", { class: "chip", title, "aria-label": "Programs", click }, words, icon("down"));
  }

  /** Its choice replaces the whole view. If that fails, the view stays and says why. */
  private compilerChooser(runner: Runner): HTMLElement {
    const { problems } = this.neighbours;
    const { compiler } = this.session.overview;
    const reset = () => {
      chooser.value = compiler;
      chooser.disabled = false;
    };
    const change = async () => {
      chooser.disabled = true;
      problems.say();
      this.session.showProgress([`Opening ${chooser.value}…`, null]);
      await runner.open().catch(({ message }: Error) => {
        problems.say(`${chooser.value}: ${message}`);
        this.session.showProgress(null);
        reset();
      });
    };
    const options = ["xla", "explorer"].map((name) => new Option(name, name));
    const title = "The compiler: the real XLA, or HLO Explorer's own";
    const chooser = h("select", { "aria-label": "Compiler", title, change }, ...options);
    reset();
    return chooser;
  }

  private simulateButton(runner: Runner): HTMLElement {
    const runs = runsOf(this.session);
    const click = () => runs.isBusy || runner.simulate();
    const button = h("button", { class: "plain spare", title: SIMULATE, click }, icon("heat"), "Simulate");
    runs.watch(() => button.setAttribute("aria-disabled", String(runs.isBusy)), this.session.open);
    return button;
  }
}
