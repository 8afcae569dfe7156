// Each kernel, and how it runs.

import { type Child, h } from "../../common/dom";
import { hostSteps, type Launches, noIr, registers, schedules, simulated, widths } from "../../common/kernel-facts";
import { placesOf } from "../../common/source-lines";
import type { KernelInfo } from "../../data/generated";
import { chip } from "../../data/heat";
import type { Session } from "../../data/session";
import { nothing, remark, type Tab } from "../tab";
import { type Row, table } from "../table";
import css from "./kernels.css";

/** For more kernels than this, ptxas would keep the notebook waiting, so it runs only when asked. */
const FEW_KERNELS = 20;

function costs({ flops, bytes, launches = 1, note }: KernelInfo): Child[] {
  const times = launches !== 1 && ` ×${launches?.toLocaleString("en") ?? "?"}`;
  const title = note || (times ? "Its launches in one run" : undefined);
  return [flops, bytes].map((figure) => h("span", { title }, figure, times && h("span", { class: "muted" }, times)));
}

/** Where they come from, or else why they are not here. */
function aboutResources({ resources }: Session, source: string): string {
  return typeof resources === "object" ? source : (resources ?? "");
}

function countedNote(session: Session, rows: Row[]): string {
  const reasons = rows.length > 1 ? "Select a kernel for the reasons behind it. " : "";
  return `${reasons}Work and traffic are ${session.withExtent("for one launch", ", ")}, counted from the shapes.`;
}

function xlaKernels(session: Session, launches?: Launches): Child[] {
  const times = session.times;
  const seconds = (lineage: number) => times?.measured.ops[lineage]?.[0] ?? 0;
  const time = (lineage: number) => {
    const reading = times?.ofOp("time", lineage);
    return reading && h("span", { class: "time" }, chip(reading), times?.share(times.measured.ops[lineage]));
  };
  const rows = session.overview.kernels
    .toSorted((a, b) => seconds(b.lineage) - seconds(a.lineage))
    .map((kernel): Row => {
      const { name, lineage, library, schedules } = kernel;
      const code = () =>
        h(
          "div",
          {},
          ...Object.entries(schedules).flatMap(([target, kind]) => [
            library ? h("span", { class: "flag" }, noIr(kernel)) : kind,
            ...widths(launches, target, name),
            ...registers(session, target, name),
          ]),
          session.counters &&
            h(
              "div",
              { class: "by-target" },
              h("span", { class: "muted" }, "simulated"),
              h("div", {}, simulated(session, name, lineage)),
            ),
        );
      const places = () => placesOf(session, lineage);
      return { name, lineage, cells: () => [...costs(kernel), ...(times ? [time(lineage)] : []), code(), places()] };
    });
  const heads = [
    "Kernel",
    "Work",
    "Traffic",
    ...(times ? [times.label] : []),
    "Kind",
    session.python < 0 ? "" : "Python",
  ];
  const timing = times ? "The slowest stands first." : session.canRun ? "Run measures each kernel's time." : "";
  const source = "Registers are from the installed ptxas, and XLA's own may differ. Occupancy is calculated.";
  return table(
    session,
    "kernels xla",
    heads,
    rows,
    `${countedNote(session, rows)} Widths are read from XLA's code. ${aboutResources(session, source)} ${timing}`,
  );
}

function kernels(session: Session, launches?: Launches): Child[] {
  const { overview, hosted, lineages, resources } = session;
  if (session.isXla && !overview.stages.some(({ name }) => name === "fusion")) {
    return nothing(session, "The kernels are in XLA's last HLO, which is missing.");
  }
  if (!overview.kernels.length && !hosted.length) return nothing(session, "This module needs no kernel.");
  const ask = h("button", { class: "link", click: () => session.fetchResources() }, "Show registers and occupancy");
  const offer = overview.hasResources && !resources && h("p", {}, ask);
  if (session.isXla) return [offer, ...xlaKernels(session, launches)];
  const rows = overview.kernels.map((kernel): Row => {
    const { name, lineage } = kernel;
    return { name, lineage, cells: () => [...costs(kernel), schedules(session, kernel, launches)] };
  });
  for (const lineage of hosted) {
    rows.push({ name: lineages.get(lineage).name, lineage, cells: () => ["", "", hostSteps(session, lineage)] });
  }
  const heads = ["Kernel", "Work", "Traffic", "Schedule"];
  const source = aboutResources(session, "Registers are from ptxas, and occupancy is calculated.");
  return [offer, ...table(session, "kernels", heads, rows, `${countedNote(session, rows)} ${source}`)];
}

/** A string says why they are not here. */
const known = new WeakMap<Session, Launches | string>();
/** The tab may have been closed and opened again by the time of an answer. */
const redraws = new WeakMap<Session, () => void>();

async function askLaunches(session: Session): Promise<Launches> {
  const found = Object.entries(await session.ask("launches"));
  return new Map(found.map(([target, all]) => [target, Map.groupBy(all, ({ kernel }) => kernel)]));
}

export const kernelsTab: Tab = {
  name: "Kernels",
  css,
  count: ({ overview }) => overview.kernels.length,
  open(sheet) {
    const { session } = sheet;
    const { overview, resources } = session;
    if (overview.hasResources && !resources && overview.kernels.length <= FEW_KERNELS) session.fetchResources();
    const draw = () =>
      sheet.draw(() => {
        const launches = known.get(session);
        if (launches instanceof Map) return kernels(session, launches);
        const ask = h("button", { class: "link", click: fetchLaunches }, "Show vector widths and launch sizes");
        return [overview.kernels.length > 0 && remark(launches ?? ask), ...kernels(session)];
      });
    async function fetchLaunches() {
      known.set(session, "Reading each kernel's code for its widths…");
      draw();
      known.set(session, await askLaunches(session).catch((error: Error) => error.message));
      redraws.get(session)?.();
    }
    redraws.set(session, draw);
    sheet.on(["selection", "heat", "resources"], draw);
    if (!known.has(session) && !(session.isLarge && session.isLive)) fetchLaunches();
    else draw();
  },
};
