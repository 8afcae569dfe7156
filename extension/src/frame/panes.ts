// The row of panes, and which stage goes where.

import { h } from "../common/dom";
import type { Session } from "../data/session";
import { isMachineCode } from "../text/syntax";
import { Pane, type Place } from "./pane";

export const MOST_PANES = 4;
const FEW_INSTRUCTIONS = 8;

function isGraph({ form }: Place): boolean {
  return form === "graph";
}

export class Panes {
  readonly element = h("div", { class: "panes" });
  readonly open: Pane[] = [];
  /** The target whose stages the strip offers. */
  target: string;
  /** The pane that the user last worked in. */
  private active?: Pane;

  constructor(
    private readonly session: Session,
    readonly moved: () => void,
  ) {
    const { targets, stages, instructions } = session.overview;
    this.target = stages.find(({ target }) => target)?.target ?? targets[0];
    this.element.classList.toggle("short", instructions <= FEW_INSTRUCTIONS);
  }

  /** Opens or closes panes until there are `count`, as far as there are stages worth opening. */
  resize(count: number): void {
    while (this.open.length > count) this.close(this.open[this.open.length - 1]);
    for (const place of this.suggestions()) {
      if (this.open.length >= count || this.showing(place)) continue;
      const pane = new Pane(this.session, place, this);
      pane.element.addEventListener("focusin", () => {
        this.active = pane;
      });
      const later = this.open.filter((other) => this.order(other.place) > this.order(place));
      const before = [...this.element.children].find((child) => later.some(({ element }) => element === child));
      this.element.insertBefore(pane.element, before ?? null);
      this.open.push(pane);
      pane.show(place);
    }
  }

  close(pane: Pane): void {
    pane.destroy();
    pane.element.remove();
    this.open.splice(this.open.indexOf(pane), 1);
    this.moved();
  }

  showing({ stage, form, run }: Place): Pane | undefined {
    const isRun = (other?: Place["run"]) => other?.index === run?.index && other?.kernel === run?.kernel;
    return this.open.find(({ place }) => place.stage === stage && place.form === form && isRun(place.run));
  }

  /** A graph takes the place of a graph and text that of text, so that the two stay side by side. Python keeps its pane. */
  show(place: Place): void {
    if (this.showing(place)) return;
    const { python } = this.session;
    const others = this.open.filter((pane) => pane.place.stage !== python);
    const alike = others.filter((pane) => place.stage !== python && isGraph(pane.place) === isGraph(place));
    const spare = others.at(place.form === "graph" || place.stage === python ? 0 : -1) ?? this.open[0];
    (alike.find((pane) => pane === this.active) ?? alike.at(-1) ?? spare)?.show(place);
  }

  /** Moves the panes that show the present target to the same stages of another. */
  retarget(target: string): void {
    const { stages } = this.session.overview;
    const before = this.target;
    this.target = target;
    const machineCode = stages.findIndex((stage) => stage.target === target && isMachineCode(stage));
    for (const pane of this.open) {
      const shown = stages[pane.place.stage];
      if (shown.target !== before || machineCode < 0) continue;
      const same = stages.findIndex((stage) => stage.target === target && stage.name === shown.name);
      const place: Place = same < 0 ? { stage: machineCode, form: "text" } : { stage: same, form: pane.place.form };
      if (!this.showing(place)) pane.show(place);
    }
    this.moved();
  }

  /** Opens the PTX that the simulator ran, unless a pane has it. */
  showSimulated(): void {
    const { simulated, overview } = this.session;
    const places = simulated?.stages.map((stage): Place => ({ stage, form: "text" })) ?? [];
    if (!places.length || places.some((place) => this.showing(place))) return;
    this.show(places[0]);
    this.retarget(overview.stages[places[0].stage].target ?? this.target);
  }

  private suggestions(): Place[] {
    const { overview, isLarge, isXla, python } = this.session;
    const { stages } = overview;
    const text = (name: string): Place => ({ stage: stages.findIndex((s) => s.name === name), form: "text" });
    const code = isXla ? ["llvm-optimised", "ptx", "asm", "mlir"] : ["llvm", "ptx", "loops", "asm"];
    const hlo = isXla ? ["fusion", "input"] : ["input", "fusion"];
    const texts = (isLarge ? hlo : [...code, ...hlo]).map(text);
    // Of XLA, people ask what it made of their program.
    const graph = hlo.map(text).find(({ stage }) => stage >= 0) as Place;
    const hasGraph = this.open.some(({ place }) => place.form === "graph");
    const places: Place[] = [
      { stage: python, form: "text" },
      { stage: hasGraph ? -1 : graph.stage, form: "graph" },
      ...texts,
    ];
    return places.filter(({ stage }) => stage >= 0);
  }

  /** From left to right: Python, graphs, and text in the pipeline's order. */
  private order({ stage, form }: Place): number {
    if (stage === this.session.python) return -2;
    return form === "graph" ? -1 : stage;
  }
}
