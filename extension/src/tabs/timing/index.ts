// Where the time goes: the last run's kernels against the machine's peak, and the last sweep.
import { type Child, choices, h, plural } from "../../common/dom";
import { duration } from "../../common/units";
import type { KernelProfile, ShownProfile, TimeProfile } from "../../data/generated";
import type { Session } from "../../data/session";
import { phaseLegend } from "../bars";
import { LineLinks } from "../lines";
import { remark, type Tab } from "../tab";
import { kindTable } from "./kinds";
import { hasRoofline, type Link, roofline } from "./roofline";
import { runBlock } from "./run";
import { splitTable } from "./split";
import { sweepSection } from "./sweep";
import { kernelTable, type Order, timeOf } from "./table";
import css from "./timing.css";

type Grouping = "kernel" | "kind" | "line" | "scope";

interface TimingState {
  /** Until the user chooses, the profile does. */
  by?: Grouping;
  /** The only kind whose kernels are listed. */
  kind?: string;
  order: Order;
  isHere?: boolean;
}

/** It outlives the tab, so that the tab opens as it was left. */
const states = new WeakMap<Session, TimingState>();

function stateOf(session: Session): TimingState {
  const state = states.get(session) ?? { order: { column: "Time", isRising: false } };
  states.set(session, state);
  return state;
}

export function groupTimeBy(session: Session, by: Grouping): void {
  Object.assign(stateOf(session), { by, isHere: false });
}

function linkTo(session: Session, steps: Record<string, number>): Link {
  const lineages = new Map(Object.entries(steps));
  for (const { name, lineage } of session.overview.kernels) lineages.set(name, lineage);
  // A copy that the planner put in is named after the array that it copies.
  const find = ({ name }: KernelProfile) =>
    lineages.get(name) ??
    session.overview.decisions.find(
      ({ topic, subject }) => topic === "buffers" && `copy.${session.lineages.get(subject).name}` === name,
    )?.subject;
  return {
    isLit: ({ name }) => session.selection?.has(lineages.get(name) ?? -1) ?? false,
    select: (kernel) => session.select(find(kernel) ?? null),
  };
}

function howToRead({ peak, kernels, recorded }: TimeProfile): string {
  if (!peak)
    return `Work and traffic are counted from the shapes. ${recorded ? "That" : "This"} machine's peak is not known.`;
  if (peak.origin)
    return `Work and traffic are counted from the shapes. Of peak is against ${peak.origin}, which are not measured.`;
  const against = peak.measured
    ? "Of peak is against a measured copy of as many bytes, or against measured multiply-adds if those take longer."
    : "Of peak is against the memory's bandwidth, which is calculated from its clock and width.";
  const passes = peak.measured
    ? "A kernel can pass 100%, as one that only reads does."
    : "Data in the L2 cache can pass 100%.";
  const isPassed = kernels.some(({ share_of_peak }) => (share_of_peak ?? 0) > 1);
  const doubt = peak.disturbed ? "The machine was busy while its peak was measured, so that may be too low." : "";
  return `Work and traffic are counted from the shapes. ${against} ${doubt} ${isPassed ? passes : ""}`;
}

interface Links {
  hasPython: boolean;
  lines: LineLinks;
  scopes: LineLinks;
  steps: Record<string, number>;
}

function byKernel(session: Session, profile: TimeProfile, { lines, steps }: Links, redraw: () => void): Child[] {
  const [link, state] = [linkTo(session, steps), stateOf(session)];
  const sort = (order: Order) => {
    state.order = order;
    redraw();
  };
  const showAll = () => {
    state.kind = undefined;
    redraw();
  };
  const only = state.kind === undefined ? undefined : profile.by_kind?.[state.kind]?.kernels;
  const table = [
    only &&
      h(
        "p",
        { class: "only-kind" },
        `${plural(only.length, "kernel")} of the kind ${state.kind}. `,
        h("button", { class: "link", click: showAll }, "Show all"),
      ),
    ...kernelTable(profile, link, lines, state.order, sort, only),
  ];
  const words = remark(`${profile.method} ${session.overview.lacksHlo ? "" : howToRead(profile)}`);
  if (!hasRoofline(profile)) return [h("div", { class: "alone" }, ...table, words)];
  return [h("div", { class: "beside" }, h("div", {}, ...table, words), roofline(profile, link))];
}

function profileSection(
  session: Session,
  { profile, gap = "", links, leadsWithKinds }: Linked,
  chooser: Child,
  redraw: () => void,
): Child[] {
  if (!profile) return [];
  const { target, machine, kernels, method, notes, by_kind, by_line, by_scope, recorded } = profile;
  if (!kernels.length)
    return [
      chooser && h("div", { class: "timing-head" }, chooser),
      remark(
        recorded
          ? [method, ...notes].join(" ")
          : session.overview.kernels.length
            ? method
            : "This module has no kernel.",
      ),
    ];
  const line = links.hasPython ? "line" : "op";
  const groupings: [Grouping, string][] = [["kernel", "By kernel"]];
  if (by_kind && Object.keys(by_kind).length < kernels.length) groupings.push(["kind", "By kind"]);
  if (by_line) groupings.push(["line", `By ${line}`]);
  if (Object.keys(by_scope ?? {}).some((scope) => scope !== "no scope")) groupings.push(["scope", "By scope"]);
  const wanted = stateOf(session).by ?? (leadsWithKinds ? "kind" : "kernel");
  const by = groupings.find(([each]) => each === wanted)?.[0] ?? "kernel";
  const choose = (by: Grouping, kind?: string) => {
    Object.assign(stateOf(session), { by, kind });
    redraw();
  };
  const inKernels = duration(kernels.map(timeOf(kernels)).reduce((sum, seconds) => sum + seconds, 0));
  const names = new Set(session.overview.kernels.map(({ name }) => name));
  const others = kernels.filter(({ name }) => !names.has(name)).length;
  const ran = kernels.length - others;
  const own = ran < names.size ? `the ${ran} of ${plural(names.size, "kernel")} that ran` : plural(ran, "kernel");
  const counted = own + (others ? ` and ${plural(others, "other step")}` : "");
  const facts = `${session.withExtent(`${inKernels} in ${counted}`)}, ${recorded ? `recorded ${recorded}` : `measured on ${target} (${machine})`}`;
  const head = h(
    "div",
    { class: "timing-head" },
    chooser,
    groupings.length > 1 && choices("Group the time", groupings, by, (chosen) => choose(chosen)),
    h("span", { class: "long muted", title: facts }, facts),
    (by === "line" || by === "scope") &&
      h("span", { class: "phases muted" }, ...phaseLegend(Object.values(by_line ?? {}))),
  );
  // The run's own block names the made-up data.
  const cautions = [gap, ...notes]
    .filter((note) => note && !note.startsWith("Made-up data"))
    .map((note) => remark(note));
  if (by === "kernel") return [head, ...cautions, ...byKernel(session, profile, links, redraw)];
  if (by === "kind") {
    const lit = new Set(kernels.filter(linkTo(session, links.steps).isLit).map(({ name }) => name));
    const open = (kind: string) => choose("kernel", kind);
    return [head, ...cautions, ...kindTable(by_kind ?? {}, (name) => lit.has(name), open)];
  }
  const table =
    by === "line" ? splitTable(line, by_line ?? {}, links.lines) : splitTable("scope", by_scope ?? {}, links.scopes);
  const rule = `A kernel's time is ${recorded ? "recorded" : "measured"}. Its ops share it by their work and traffic, which is an estimate.`;
  return [head, ...cautions, ...table, remark(rule)];
}

type Linked = Omit<ShownProfile, "links"> & { links: Links };

async function linked(
  session: Session,
  { links, profile, gap, leadsWithKinds }: Partial<ShownProfile>,
): Promise<Linked> {
  const lines = await LineLinks.of(session, links?.lines);
  const scopes = LineLinks.ofGroups(session, links?.scopes);
  return {
    profile: profile ?? null,
    gap,
    leadsWithKinds,
    links: { hasPython: links?.hasPython ?? true, lines, scopes, steps: links?.steps ?? {} },
  };
}

async function fetchTiming(session: Session) {
  const { here, sweep, ...first } = await session.ask("timing");
  return { sweep, first: await linked(session, first), here: here && (await linked(session, here)) };
}

const ORIGINS: [boolean, string][] = [
  [false, "Recorded"],
  [true, "Run here"],
];

export const timingTab: Tab = {
  name: "Time",
  css,
  open(sheet) {
    const { session } = sheet;
    let timing = fetchTiming(session);
    // Apart from the tables, which wait for the kernel and which a stored output may lack.
    sheet.element.before(runBlock(sheet));
    const draw = () =>
      sheet.draw(async () => {
        const { first, here, sweep } = await timing;
        const state = stateOf(session);
        const choose = (isHere: boolean) => {
          state.isHere = isHere;
          draw();
        };
        const chooser = here && choices("Whose times", ORIGINS, state.isHere ?? false, choose);
        const own = profileSection(session, (state.isHere && here) || first, chooser, draw);
        return [h("div", { class: "timing" }, ...(sweep ? sweepSection(sweep) : []), ...own)];
      });
    sheet.onMeasured(() => {
      timing = fetchTiming(session);
      draw();
    });
    sheet.on(["selection"], draw);
    draw();
  },
};
