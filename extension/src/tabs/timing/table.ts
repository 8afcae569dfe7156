// The kernels' times, as a table that sorts by any column.
import { type Child, h, plural } from "../../common/dom";
import { byteRate, duration, flopRate, percent, size, work } from "../../common/units";
import type { KernelProfile, TimeProfile } from "../../data/generated";
import { chip } from "../../data/heat";
import type { LineLinks } from "../lines";
import { hasRoofline, type Link } from "./roofline";

const MOST_ROWS = 300;

export interface Order {
  column: string;
  isRising: boolean;
}

interface Column {
  head: string;
  meaning: string;
  /** Null where it is not known. Such rows come last. */
  value(kernel: KernelProfile): number | string | null;
  cell(kernel: KernelProfile): Child;
  /** An "extra" one is shown only where there is room, and "work" makes room for the line. */
  kind?: "extra" | "work";
}

/** A profile that holds no whole run has only totals. */
export function timeOf(kernels: KernelProfile[]): (kernel: KernelProfile) => number {
  const hasRuns = kernels.some(({ seconds }) => seconds !== null);
  return ({ seconds, total_seconds }) => (hasRuns ? seconds : total_seconds) ?? 0;
}

function counted(
  head: string,
  meaning: string,
  value: (kernel: KernelProfile) => number | null,
  say: typeof size,
): Column {
  const cell = (kernel: KernelProfile) => {
    const amount = value(kernel);
    return amount === null ? unknown(kernel.note) : say(amount);
  };
  return { head, meaning, value, cell };
}

const unknown = (why = "") => h("span", { class: "muted", title: why ? `Not known: ${why}` : "Not known" }, "–");

const totalHead = ({ devices = 1 }: TimeProfile) => (devices > 1 ? `Total, ${devices} devices` : "Total");

function timeColumn(profile: TimeProfile): Column {
  const { kernels, recorded, median } = profile;
  const time = timeOf(kernels);
  const [total, most] = [kernels.reduce((sum, kernel) => sum + time(kernel), 0) || 1, time(kernels[0]) || 1];
  const what = median === null ? "in all runs and on all devices" : "of all its launches in one run on one device";
  const title = ({ total_seconds = 0 }: KernelProfile) =>
    recorded ? `Recorded ${recorded}. In all runs and on all devices: ${duration(total_seconds)}` : "Measured";
  return {
    head: median === null ? totalHead(profile) : "Time",
    meaning: `${recorded ? "Recorded" : "Measured"}, ${what}, and its share of all kernels' time`,
    value: time,
    cell: (kernel) =>
      median !== null && kernel.seconds === null
        ? unknown(kernel.note)
        : h(
            "span",
            { class: "time" },
            chip({ text: duration(time(kernel)), level: time(kernel) / most, title: title(kernel) }),
            h("span", { class: "share" }, percent(time(kernel) / total)),
          ),
  };
}

function columns(profile: TimeProfile, link: Link, lines: LineLinks): Column[] {
  const { kernels, recorded, median } = profile;
  const rate = (amount: number | null, { seconds, bound }: KernelProfile) =>
    amount === null || !seconds || bound === "communication" ? null : amount / seconds;
  const total = counted(
    totalHead(profile),
    "Recorded, in all runs and on all devices",
    (each) => each.total_seconds ?? null,
    duration,
  );
  const line: Column = {
    head: "Line",
    meaning: "The line of your Python that has the largest share of it",
    value: ({ source }) => source ?? null,
    cell: ({ source }) => source && h("span", { class: "source", title: source }, lines.link(source)),
  };
  const all: Column[] = [
    {
      head: "Kernel",
      meaning: "Its name, and how often one call launches it",
      value: ({ name }) => name,
      cell: (kernel) =>
        h(
          "span",
          { class: "kernel", title: kernel.name },
          h("button", { class: "link", click: () => link.select(kernel) }, h("span", { class: "long" }, kernel.name)),
          (kernel.launches ?? 1) > 1 && h("span", { class: "muted" }, `×${kernel.launches?.toLocaleString("en")}`),
        ),
    },
    ...(kernels.some(({ source }) => source) ? [line] : []),
    timeColumn(profile),
    ...(recorded && median !== null ? [{ ...total, kind: hasRoofline(profile) ? ("extra" as const) : undefined }] : []),
    { ...counted("Work", "Counted from the shapes", ({ flops }) => flops, work), kind: "work" },
    counted("Traffic", "Counted from the shapes, as if each element moved once", ({ bytes }) => bytes, size),
    { ...counted("Rate", "Work over time", (kernel) => rate(kernel.flops, kernel), flopRate), kind: "extra" },
    { ...counted("Bandwidth", "Traffic over time", (kernel) => rate(kernel.bytes, kernel), byteRate), kind: "extra" },
    {
      head: "Of peak",
      meaning: "The least time that its work or its traffic needs at the peak, over the time that it took",
      value: ({ share_of_peak, bound }) => share_of_peak ?? (bound === "communication" ? 0 : null),
      cell: ({ share_of_peak: share, bound, note, arithmetic }) =>
        share === null && bound !== "communication"
          ? unknown(note)
          : h(
              "span",
              { class: "of-peak", title: arithmetic && `Its products are in ${arithmetic}` },
              share !== null && percent(share),
              h("span", { class: "muted" }, bound),
            ),
    },
  ];
  return all.filter(({ value }) => !recorded || kernels.some((kernel) => value(kernel) !== null));
}

export function kernelTable(
  profile: TimeProfile,
  link: Link,
  lines: LineLinks,
  order: Order,
  sort: (order: Order) => void,
  only?: string[],
): Child[] {
  const names = only && new Set(only);
  const kernels = profile.kernels.filter(({ name }) => names?.has(name) ?? true);
  const all = columns(profile, link, lines);
  const chosen = all.find(({ head }) => head === order.column) ?? all.find(({ head }) => /Time|Total/.test(head));
  const { value } = chosen ?? all[0];
  const sorted = kernels.toSorted((first, second) => {
    const [a, b] = [value(first), value(second)];
    if (a === null || b === null) return Number(a === null) - Number(b === null);
    const rise = typeof a === "string" ? a.localeCompare(String(b), "en", { numeric: true }) : a - Number(b);
    return order.isRising ? rise : -rise;
  });
  const shown = sorted.filter((kernel, index) => index < MOST_ROWS || link.isLit(kernel)).slice(0, 2 * MOST_ROWS);
  const heads = all.map((column) => {
    const { head, meaning } = column;
    const isChosen = column === chosen;
    const click = () =>
      sort({ column: head, isRising: isChosen ? !order.isRising : ["Kernel", "Line"].includes(head) });
    const way = isChosen ? (order.isRising ? "ascending" : "descending") : undefined;
    return h("th", { class: column.kind, "aria-sort": way }, h("button", { title: meaning, click }, head));
  });
  const rows = shown.map((kernel) =>
    h(
      "tr",
      { class: link.isLit(kernel) ? "lit" : undefined },
      ...all.map((column) => h("td", { class: column.kind }, column.cell(kernel))),
    ),
  );
  return [
    h("table", { class: "figures timed" }, h("thead", {}, h("tr", {}, ...heads)), h("tbody", {}, ...rows)),
    shown.length < kernels.length &&
      h(
        "p",
        { class: "muted" },
        `${shown.length} of ${plural(kernels.length, "kernel")}: select an op to see its own.`,
      ),
  ];
}
