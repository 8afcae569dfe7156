// Each kernel's rate of arithmetic against its arithmetic per byte, under the most that the machine can do.
import { type Child, h, plural, svg } from "../../common/dom";
import { byteRate, duration, flopRate, percent } from "../../common/units";
import type { KernelProfile, MachinePeak, TimeProfile } from "../../data/generated";
import { axis, type Place, Plot, plain } from "./plot";

const MOST_POINTS = 200;
const LONGEST_NAME = 24;

export interface Link {
  isLit(kernel: KernelProfile): boolean;
  select(kernel: KernelProfile): void;
}

interface Point {
  kernel: KernelProfile;
  seconds: number;
  intensity: number;
  rate: number;
}

type Top = [type: string, rate: number];

const placeOf = ({ intensity, rate }: Point): Place => [intensity, rate];

/** The peak of each element type that the kernels compute in, the highest first. */
function topsOf({ flops, products }: MachinePeak, kernels: KernelProfile[]): Top[] {
  const rates = new Map(Object.entries(products ?? {}).filter(([type]) => kernels.some((k) => k.arithmetic === type)));
  if (flops) rates.set("f32", flops);
  if (!rates.size && products?.bf16) rates.set("bf16", products.bf16);
  return [...rates].sort(([, a], [, b]) => b - a);
}

function roofs(
  plot: Plot,
  { bandwidth, copies }: MachinePeak,
  tops: Top[],
  [left, right]: number[],
  bottom: number,
  top: number,
) {
  const flops = tops.at(0)?.[1] ?? null;
  const ceiling = flops ?? top;
  const slope = (kind: string, rate: number) => {
    const [from, to] = [Math.max(left, bottom / rate), Math.min(right, ceiling / rate)];
    return plot.line(kind, [from, from * rate], [to, to * rate]);
  };
  const fastest = copies[0][1];
  return [
    slope("roof", bandwidth),
    fastest > bandwidth && slope("roof cache", fastest),
    flops !== null && plot.line("roof cache", [flops / fastest, flops], [flops / bandwidth, flops]),
    ...tops.map(([, rate]) => plot.line("roof", [rate / bandwidth, rate], [right, rate])),
  ];
}

function key({ bandwidth, copies, measured, origin, shared_by }: MachinePeak, tops: Top[]): Child[] {
  const entry = (kind: string, text: string) => h("span", {}, h("i", { class: kind }), text);
  const named = tops.map(([type, rate]) => `${flopRate(rate)} in ${type}`).join(", ");
  return [
    entry("roof", `memory ${byteRate(bandwidth)}`),
    copies[0][1] > bandwidth && entry("roof cache", `cache ${byteRate(copies[0][1])}`),
    h("span", {}, named ? `top ${named}` : "top not known"),
    h(
      "span",
      {},
      measured ? `(measured${shared_by ? `, 1/${shared_by} for each device` : ""})` : `(${origin ?? "calculated"})`,
    ),
  ];
}

function mark(plot: Plot, { kernel, seconds, intensity, rate }: Point, total: number, link: Link): SVGElement {
  const { name, share_of_peak: share } = kernel;
  const ofPeak = share === null ? "" : `, ${percent(share)} of peak`;
  const words = `${name}: ${duration(seconds)}, ${flopRate(rate)}, ${Number(intensity.toPrecision(3))} FLOP a byte${ofPeak}`;
  const place = { cx: plot.x(intensity), cy: plot.y(rate), r: 3 + 5 * Math.sqrt(seconds / total) };
  const kind = link.isLit(kernel) ? "point lit" : "point";
  const point = svg("circle", { class: kind, ...place, "data-kernel": name }, svg("title", {}, words));
  point.addEventListener("click", () => link.select(kernel));
  return point;
}

/** A collective's time is set by the links and the other devices, so it has no point. */
function pointOf(kernel: KernelProfile): Point[] {
  const { flops, bytes, seconds, bound } = kernel;
  if (!flops || !bytes || !seconds || bound === "communication") return [];
  return [{ kernel, seconds, intensity: flops / bytes, rate: flops / seconds }];
}

/** A profile with no HLO has no counts, and its table takes the room. */
export const hasRoofline = ({ kernels, recorded }: TimeProfile) =>
  !recorded || kernels.some((kernel) => pointOf(kernel).length);

export function roofline({ kernels, peak }: TimeProfile, link: Link): HTMLElement {
  const all = kernels.flatMap(pointOf);
  const points = all.filter(({ kernel }, index) => index < MOST_POINTS || link.isLit(kernel));
  if (!points.length) {
    return h("figure", { class: "muted" }, "There is no roofline, since no kernel has arithmetic that was counted.");
  }
  const tops = peak ? topsOf(peak, kernels) : [];
  const ridges = peak ? tops.flatMap(([, rate]) => [rate / peak.copies[0][1], rate / peak.bandwidth]) : [];
  const intensities = [...points.map(({ intensity }) => intensity), ...ridges];
  const range = [Math.min(...intensities) / 3, Math.max(...intensities) * 3];
  const roof = peak ? [range[0] * 3 * peak.bandwidth, tops.at(0)?.[1] ?? range[1] * peak.bandwidth] : [];
  const rates = [...points.map(({ rate }) => rate), ...roof];
  const [bottom, top] = [Math.min(...rates) / 4, Math.max(...rates) * 2];
  const [unit, scale] = top < 1e14 ? ["GFLOP/s", 1e9] : ["TFLOP/s", 1e12];
  const plot = new Plot(
    axis("FLOP for each byte", range[0], range[1], plain),
    axis(unit, bottom, top, (tick) => plain(tick / scale)),
  );
  const total = kernels.reduce((sum, { seconds }) => sum + (seconds ?? 0), 0);
  const lit = points.filter(({ kernel }) => link.isLit(kernel));
  const named = lit[0] ?? points[0];
  const { name } = named.kernel;
  const collectives = kernels.filter(({ bound }) => bound === "communication").length;
  const left = kernels.length - points.length - collectives;
  const undrawn = [
    collectives > 0 && plural(collectives, "collective"),
    left > 0 && `${plural(left, "kernel")} with no counted arithmetic or little time`,
  ].filter(Boolean);
  return h(
    "figure",
    {},
    plot.draw(
      "roofline",
      "Roofline. The table has the same kernels.",
      ...(peak ? roofs(plot, peak, tops, range, bottom, top) : []),
      // Small and selected points stand in front.
      ...[...points.filter((point) => !lit.includes(point)), ...lit].map((point) => mark(plot, point, total, link)),
      plot.label(
        placeOf(named),
        name.length > LONGEST_NAME ? `${name.slice(0, LONGEST_NAME)}…` : name,
        points.map(placeOf),
      ),
    ),
    h(
      "figcaption",
      {},
      ...(peak ? key(peak, tops) : []),
      undrawn.length > 0 && h("span", {}, `Not drawn: ${undrawn.join(", and ")}.`),
    ),
  );
}
