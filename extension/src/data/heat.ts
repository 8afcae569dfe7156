// The simulator's counters and the kernels' measured times as figures to show, each with how hot it is.

import { h, plural } from "../common/dom";
import type { CounterFigures, Duration, HeatCounts, Measured } from "./generated";

const SECTOR_BYTES = 32;

export interface Reading {
  text: string;
  /** From 0 to 1. */
  level: number;
  /** All that is known, and whether it was measured or simulated. */
  title: string;
}

export interface Heat {
  /** Says whether the figures were measured or simulated. */
  readonly label: string;
  /** Lines count from 1. */
  ofLine(metric: MetricName, line: number): Reading | undefined;
  ofOp(metric: MetricName, lineage: number): Reading | undefined;
  inWords(lineage: number): string;
}

interface Metric {
  label: string;
  meaning: string;
  /** Undefined where there is nothing to show. `most` is the largest amount among a figure's peers. */
  read(figures: CounterFigures, most: CounterFigures): Omit<Reading, "title"> | undefined;
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

function tally(label: string, meaning: string, index: number): Metric {
  return {
    label,
    meaning,
    read(figures, most) {
      const amount = figures[index];
      const text = amount < 10_000 ? amount.toLocaleString("en") : compact.format(amount).replace("K", "k");
      return amount ? { text, level: amount / most[index] } : undefined;
    },
  };
}

function sectorUse([, requests, sectors, bytes]: CounterFigures) {
  const used = bytes / (SECTOR_BYTES * sectors);
  return { each: Number((sectors / requests).toFixed(1)), used, percent: `${Math.round(100 * used)}%` };
}

export const METRICS = {
  executions: tally("Executions", "Times that a warp issued the line.", 0),
  sectors: {
    label: "Sectors per request",
    meaning: "The 32-byte sectors that a warp's access to global memory touches, and the share of them that it uses.",
    // Sixteen sectors are perfect for 128-bit loads and poor for floats, so it is the waste that is hot.
    // A request cannot take less than one sector, so a scalar that a warp shares wastes none.
    read(figures) {
      const { each, used, percent } = sectorUse(figures);
      return figures[1]
        ? { text: `${each} · ${percent}`, level: 1 - Math.max(used, figures[1] / figures[2]) }
        : undefined;
    },
  },
  conflicts: tally("Bank conflicts", "Extra passes that accesses to shared memory took.", 4),
  divergence: tally("Divergence", "Times that a branch split a warp.", 5),
} satisfies Record<string, Metric>;
export type Counter = keyof typeof METRICS;
export type MetricName = Counter | "time";

export function inWords(figures: CounterFigures): string {
  const [executions, requests, , , conflicts, divergent] = figures;
  const { each, percent } = sectorUse(figures);
  return [
    plural(executions, "execution"),
    requests > 0 && `${plural(each, "sector")} per request, ${percent} used`,
    plural(conflicts, "bank conflict"),
    plural(divergent, "divergent branch", "divergent branches"),
  ]
    .filter(Boolean)
    .join(" · ");
}

/** Lines, ops and kernels are each compared with their own kind. */
export class Counters implements Heat {
  private readonly most: Record<"line" | "op" | "kernel", CounterFigures>;

  constructor(
    readonly counts: HeatCounts,
    private readonly kernels: Set<number>,
  ) {
    const ops = (isKernel: boolean) =>
      Object.entries(counts.ops).flatMap(([id, figures]) => (kernels.has(Number(id)) === isKernel ? [figures] : []));
    this.most = { line: largest(Object.values(counts.lines)), op: largest(ops(false)), kernel: largest(ops(true)) };
  }

  ofLine(metric: MetricName, line: number): Reading | undefined {
    return read(metric, this.counts.lines[line], this.most.line);
  }

  ofOp(metric: MetricName, lineage: number): Reading | undefined {
    return read(metric, this.counts.ops[lineage], this.kernels.has(lineage) ? this.most.kernel : this.most.op);
  }

  inWords(lineage: number): string {
    const figures = this.counts.ops[lineage];
    return figures ? inWords(figures) : "no line of its own was simulated";
  }

  get label(): string {
    return Object.values(this.counts.blocks).some(([ran, all]) => ran < all) ? "Simulated sample" : "Simulated";
  }

  /** For the program's totals, which lack the kernels that were not simulated. */
  get labelOfTotals(): string {
    const isPart = this.label === "Simulated" && Object.keys(this.counts.whyNot ?? {}).length > 0;
    return isPart ? "Simulated in part" : this.label;
  }

  whyNot(kernel: string): string {
    const why = this.counts.whyNot?.[kernel];
    return why ? `no: ${why}` : "the run did not reach it";
  }

  /** Says so where a kernel's counters cover only some of its blocks. */
  sample(kernel: string): string {
    const [ran, all] = this.counts.blocks[kernel];
    return ran < all ? ` (a sample: ${ran.toLocaleString("en")} of ${plural(all, "block")})` : "";
  }
}

/** Only whole kernels are timed, so an op or a line has an estimated share of each kernel that holds it. */
export class Times implements Heat {
  readonly label: "Measured" | "Recorded";
  private readonly most: Record<"line" | "op" | "kernel", number>;

  constructor(
    readonly measured: Measured,
    private readonly kernels: Set<number>,
    private readonly extent = "",
  ) {
    this.label = measured.recorded ? "Recorded" : "Measured";
    const longest = (all: Duration[]) => all.reduce((most, [seconds]) => Math.max(most, seconds), 0);
    const ofKernels = [...kernels].flatMap((id) => (measured.ops[id] ? [measured.ops[id]] : []));
    const [line, op] = [measured.lines, measured.ops].map((times) => longest(Object.values(times)));
    this.most = { line, op, kernel: longest(ofKernels) };
  }

  ofLine(_: MetricName, line: number): Reading | undefined {
    return this.read(this.measured.lines[line], this.most.line, false);
  }

  ofOp(_: MetricName, lineage: number): Reading | undefined {
    const isKernel = this.kernels.has(lineage);
    return this.read(this.measured.ops[lineage], isKernel ? this.most.kernel : this.most.op, isKernel);
  }

  inWords(lineage: number): string {
    return this.say(this.measured.ops[lineage], this.kernels.has(lineage));
  }

  lineInWords(line: number): string {
    const [own, inCalls] = [this.measured.lines[line], this.measured.inCalls?.[line]];
    if (!inCalls) return this.say(own, false);
    const called = `${inCalls[1]} as the estimated share of the lines that it calls`;
    return own ? `${this.say(own, false)}, and ${called}` : called;
  }

  /** An output of an earlier release gives an op the whole time of each kernel that holds it. */
  get areShares(): boolean {
    return this.measured.inCalls !== undefined;
  }

  /** The words that follow a time. */
  how(isKernel: boolean): string {
    const basis = isKernel ? "" : this.areShares ? " as its estimated share" : " in the kernels that hold it";
    return (this.extent && ` ${this.extent}`) + basis;
  }

  share([seconds]: Duration): string {
    const percent = (100 * seconds) / (this.measured.total[0] || 1);
    return percent < 1 ? "<1%" : `${Math.round(percent)}%`;
  }

  private say(time: Duration | undefined, isKernel: boolean): string {
    if (!time)
      return isKernel
        ? this.measured.recorded
          ? "no typical run has an event of it"
          : "it did not run"
        : "no share of a kernel that ran";
    return `${time[1]}${this.how(isKernel)}, ${this.share(time)} of all kernels' time`;
  }

  private read(time: Duration | undefined, most: number, isKernel: boolean): Reading | undefined {
    if (!time) return undefined;
    const how = [this.label, this.measured.recorded].filter(Boolean).join(" ");
    return { text: time[1], level: time[0] / (most || 1), title: `${how}: ${this.say(time, isKernel)}` };
  }
}

function read(metric: MetricName, figures: CounterFigures | undefined, most: CounterFigures): Reading | undefined {
  const reading = figures && metric !== "time" && METRICS[metric].read(figures, most);
  return reading ? { ...reading, title: `Simulated: ${inWords(figures)}` } : undefined;
}

function largest(all: CounterFigures[]): CounterFigures {
  return all.reduce((most, one) => most.map((x, k) => Math.max(x, one[k])) as CounterFigures, [0, 0, 0, 0, 0, 0]);
}

/** The figure over a bar, so that neither colour nor length has to tell alone. */
export function chip({ text, level, title }: Reading): HTMLElement {
  return h("span", { class: "heat", style: `--level:${level}`, title }, text);
}
