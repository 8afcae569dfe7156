// The pipeline in one line: each step opens its stage, and counts the selection's lines there.

import { h, plural, refill } from "../common/dom";
import { shortTarget } from "../common/units";
import type { Session } from "../data/session";
import { isMachineCode } from "../text/syntax";
import type { Place } from "./pane";
import type { Panes } from "./panes";

/** Four digits would run into the next step's count. */
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 0 });

interface Step extends Place {
  label: string;
  /** Follows the label where there is room. */
  passes?: string;
  /** It is another target's counterpart of the step before, not its successor. */
  beside?: boolean;
}

const LABELS: Record<string, string> = { llvm: "LLVM", "llvm-linked": "Linked", "llvm-optimised": "Optimised" };

export class Strip {
  readonly element = h("nav", { class: "strip", "aria-label": "Stages" });
  private isCounting = false;

  constructor(
    private readonly session: Session,
    private readonly panes: Panes,
  ) {
    session.listen(() => this.render());
  }

  render(): void {
    const steps = this.steps();
    if (this.session.selection && !this.session.isLarge) this.count(steps);
    refill(this.element, ...steps.flatMap((step, index) => [index > 0 && this.separator(step), this.button(step)]));
  }

  /** Fetches stages to count in, one at a time, so that what the user asks for meanwhile does not wait for all. */
  private async count(steps: Step[]): Promise<void> {
    if (this.isCounting) return;
    this.isCounting = true;
    for (const { stage } of steps) {
      if (this.session.open.aborted) break;
      // SASS takes an assembler's run for each kernel, and the MLIR of XLA's kernels a second compilation.
      const { kind, target } = this.session.overview.stages[stage];
      if (kind === "sass" || (kind === "mlir" && target)) continue;
      // A stage that cannot be made says why when it is opened.
      await this.session.lines(stage).catch(() => undefined);
    }
    this.isCounting = false;
  }

  private separator({ beside }: Step): HTMLElement {
    return h("span", { class: "separator", "aria-hidden": true }, beside ? "·" : "›");
  }

  private button({ label, passes, stage, form }: Step): HTMLElement {
    const { title, target } = this.session.overview.stages[stage];
    const count = this.session.matches(stage);
    return h(
      "button",
      {
        title: target ? `${title} for ${target}` : title,
        "aria-pressed": this.panes.isInSight({ stage, form }),
        click: () => this.panes.show({ stage, form }),
      },
      h("span", {}, label, passes && h("span", { class: "passes" }, ` (${passes})`)),
      count !== undefined && h("span", { class: count ? "count" : "count none" }, SHORT.format(count)),
    );
  }

  private steps(): Step[] {
    const { stages } = this.session.overview;
    if (!stages.length) return [];
    const fused = stages.findIndex(({ name }) => name === "fusion");
    const input = stages.findIndex(({ drawable }) => drawable);
    const passes = stages.filter(({ drawable }, index) => drawable && index !== input && index !== fused).length;
    // Each of XLA's passes is a file to parse and to link, which waits until it is opened.
    const hlo = this.session.isXla ? input : input + passes;
    const steps: Step[] = [
      ...stages.slice(0, input).map(({ title }, stage): Step => ({ label: title, stage, form: "text" })),
      { label: "Graph", stage: input, form: "graph" },
      { label: "HLO", passes: passes ? plural(passes, "pass", "passes") : undefined, stage: hlo, form: "text" },
    ];
    stages.forEach(({ step }, stage) => {
      if (step) steps.push({ label: step, stage, form: "graph" });
    });
    if (fused >= 0) steps.push({ label: "Fused", stage: fused, form: "graph" });
    stages.forEach((info, stage) => {
      if (info.target !== this.panes.target || isMachineCode(info)) return;
      steps.push({ label: LABELS[info.name] ?? info.title, stage, form: "text" });
    });
    // Machine code is what people come for, so that of every target is on offer.
    const ends = stages.filter(isMachineCode);
    ends.forEach((info, index) => {
      const isAmbiguous = ends.some((other) => other !== info && other.title === info.title);
      const label = isAmbiguous ? `${info.title} ${shortTarget(info.target ?? "")}` : info.title;
      const beside = index > 0 && ends[index - 1].target !== info.target;
      steps.push({ label, stage: stages.indexOf(info), form: "text", beside });
    });
    return steps;
  }
}
