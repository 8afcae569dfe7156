// What a graph's colours stand for, with each node's figure as text and a legend.
import { type Child, fill, h } from "../common/dom";
import { type Counter, METRICS } from "../data/heat";
import type { Session } from "../data/session";
import type { Item } from "./tree";

export type Colouring = "origin" | "time" | "counter" | "bytes" | "flops";
type Figure = { text: string; level: number };

const UNITS = {
  time: ["ns", "µs", "ms", "s"],
  bytes: ["B", "kB", "MB", "GB", "TB", "PB"],
  flops: ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP", "PFLOP"],
};
const LEGENDS = {
  time: ["Time, measured", "A kernel's time is measured, and an op's share of it is estimated"],
  recorded: ["Time, recorded", "A kernel's time is recorded, and an op's share of it is estimated"],
  bytes: ["Bytes, estimated", "The bytes read and written in one run"],
  flops: ["FLOPs, estimated", "The arithmetic in one run"],
};

/** As explorer/base/units.py writes it. */
export function inUnits(amount: number, of: keyof typeof UNITS): string {
  let [scaled, unit] = [amount, 0];
  for (; scaled >= 999.5 && unit < UNITS[of].length - 1; unit++) scaled /= 1000;
  return `${Number(scaled.toPrecision(3))} ${UNITS[of][unit]}`;
}

/** Nothing if it is zero or not known. */
export function counted(item: Item, of: "flops" | "bytes"): string {
  const amount = item[of];
  return amount ? `${item.partial[of] ? "≥ " : ""}${inUnits(amount, of)}` : "";
}

export class Colours {
  readonly chooser = h("select", { "aria-label": "Colour by" });
  readonly legend = h("div", { class: "legend" });
  by: Colouring = "origin";

  /** `isFused`: the members of a kernel would only repeat its time. */
  constructor(
    private readonly session: Session,
    private readonly isFused: boolean,
    private readonly extent: string | undefined,
    changed: () => void,
  ) {
    this.followHeat();
    this.chooser.addEventListener("change", () => {
      this.by = this.chooser.value as Colouring;
      if (this.by === "time") session.showHeat("time");
      else changed();
    });
  }

  /** Heat that was just measured, simulated or switched off is what the user wants to see. */
  followHeat(): void {
    const { heat, metric } = this.session;
    if (heat && metric) this.by = metric === "time" ? "time" : "counter";
    else if (this.by === "time" || this.by === "counter") this.by = "origin";
  }

  /** The figures of the drawn nodes and groups. The hottest node has the level 1. */
  read(nodes: Item[], groups: Item[]): Map<Item, Figure | undefined> {
    const { by, session } = this;
    this.offer();
    fill(this.legend);
    if (by === "origin") return new Map();
    if (by === "counter") {
      const { label, meaning } = METRICS[session.metric as Counter];
      fill(this.legend, ...scale("low", "high", `${label}, simulated`));
      this.legend.title = meaning;
      return new Map([...nodes, ...groups].map((item) => [item, session.heatOfOp(item.lineage ?? null)]));
    }
    const amounts = [...nodes, ...groups].map(
      (item) => [item, by === "time" ? this.nanoseconds(item) : item[by]] as const,
    );
    // An unfolded kernel has the time that its members lack. Any other group is a sum of its nodes.
    const isPeer = (item: Item, index: number) =>
      index < nodes.length || (by === "time" && this.isFused && item.opcode === "fusion");
    const most = Math.max(0, ...amounts.map(([item, amount], index) => (isPeer(item, index) && amount) || 0));
    const [title, meaning] = LEGENDS[by === "time" && session.times?.measured.recorded ? "recorded" : by];
    const what = by === "time" && !this.isFused ? `${title} by kernel` : title;
    const name = [what, by === "time" ? session.overview.extent : this.extent].filter(Boolean).join(", ");
    fill(this.legend, ...(most ? scale("0", inUnits(most, by), name) : [`${name}: none for these nodes`]));
    this.legend.title = `${name}. ${meaning}`;
    const figure = (item: Item, amount: number) => ({
      text: by === "time" ? inUnits(amount, by) : `${counted(item, by)}${item.isPerStep ? " a step" : ""}`,
      level: Math.min(amount / most, 1),
    });
    return new Map(amounts.map(([item, amount]) => [item, amount ? figure(item, amount) : undefined]));
  }

  nanoseconds(item: Item): number | null {
    const { times, lineages } = this.session;
    if (!times || (this.isFused && item.kernel !== item)) return null;
    if (times.areShares) {
      const share = (each: Item): number =>
        times.measured.ops[each.lineage ?? -1]?.[0] ?? each.children.reduce((sum, child) => sum + share(child), 0);
      return 1e9 * share(item);
    }
    const own = item.lineage !== undefined && (!item.isGroup || item.opcode === "fusion") ? [item.lineage] : undefined;
    const held = own ?? [...lineages.descendants(item.lineages())].filter((id) => this.session.isKernel(id));
    return 1e9 * held.reduce((sum, id) => sum + (times.measured.ops[id]?.[0] ?? 0), 0);
  }

  timeInWords({ lineage }: Item, nanoseconds: number): string | undefined {
    const { times } = this.session;
    if (times)
      return `${times.label}: ${inUnits(nanoseconds, "time")}${times.how(this.session.isKernel(lineage ?? null))}`;
  }

  private offer(): void {
    const { times, canRun, metric } = this.session;
    const option = (value: Colouring, text: string, disabled = false) =>
      h("option", { value, disabled: disabled || undefined }, text);
    const hasCounter = this.session.counters !== null && metric !== null && metric !== "time";
    fill(
      this.chooser,
      option("origin", "Origin"),
      option("time", times ? "Time" : `Time: ${canRun ? "Run measures it" : "not measured"}`, !times),
      hasCounter && option("counter", "Simulated"),
      option("bytes", "Bytes"),
      option("flops", "FLOPs"),
    );
    this.chooser.value = this.by;
  }
}

function scale(low: string, high: string, name: string): Child[] {
  return [low, h("i", { class: "ramp" }), h("b", {}, high), h("span", { class: "long" }, name)];
}
