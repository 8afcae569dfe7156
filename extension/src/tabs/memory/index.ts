// Where the memory goes: lifetimes over the schedule, and what is alive at the peak or at any other step.
import { type Child, choices, h, plural, refill } from "../../common/dom";
import { shortTarget, size } from "../../common/units";
import type { Session } from "../../data/session";
import { remark, type Sheet, type Tab } from "../tab";
import { Chart } from "./chart";
import { type Buffer, isHeld, Lifetimes } from "./lifetimes";
import css from "./memory.css";

const MOST_ROWS = 60;
const GROUPINGS: [Grouping, string][] = [
  ["op", "Op"],
  ["kind", "Kind of op"],
  ["line", "Python line"],
];
type Grouping = "op" | "kind" | "line";

interface Group {
  name: string;
  buffers: Buffer[];
  bytes: number;
}

function grouped(buffers: Buffer[], by: Grouping): Group[] {
  const line = (buffer: Buffer) => buffer.line ?? (isHeld(buffer) ? `${buffer.role}s` : "no line");
  const groups =
    by === "op"
      ? buffers.map((buffer): [string, Buffer[]] => [buffer.name, [buffer]])
      : [...Map.groupBy(buffers, by === "kind" ? ({ opcode }) => opcode : line)];
  return groups
    .map(([name, buffers]) => ({ name, buffers, bytes: buffers.reduce((sum, { bytes }) => sum + bytes, 0) }))
    .sort((a, b) => b.bytes - a.bytes);
}

function choose(session: Session, { name, buffers }: Group, by: Grouping): void {
  const members = buffers.map(({ lineage }) => lineage);
  if (by === "line" && buffers[0].line && session.python >= 0) session.selectPlace(name);
  else session.select(members.length === 1 ? members[0] : { place: name, number: 0, members, own: members });
}

function rows(session: Session, alive: Buffer[], by: Grouping, total: number): HTMLElement[] {
  const isLit = ({ buffers }: Group) => buffers.some(({ lineage }) => session.selection?.has(lineage));
  const groups = grouped(alive, by);
  const shown = groups.filter((group, k) => k < MOST_ROWS || isLit(group)).slice(0, 2 * MOST_ROWS);
  const row = (name: Child, detail: string, bytes: number, kind?: string) => {
    const share = (100 * bytes) / total;
    return h(
      "tr",
      { class: kind },
      h("td", {}, h("div", { class: "long", title: detail }, name, h("span", { class: "muted" }, detail))),
      h("td", {}, size(bytes)),
      h("td", { class: "memory-share", style: `--share: ${share}%` }, share < 0.5 ? "<1%" : `${Math.round(share)}%`),
    );
  };
  const made = shown.map((group) => {
    const [{ shape, line, role }, ...others] = group.buffers;
    const several = `${plural(group.buffers.length, "buffer")}${others.every((b) => b.shape === shape) ? ` of ${shape}` : ""}`;
    const own = [role !== "temporary" && role, line, shape].filter(Boolean).join(" · ");
    const name = h("button", { class: "link", title: group.name, click: () => choose(session, group, by) }, group.name);
    return row(name, by === "op" ? own : several, group.bytes, isLit(group) ? "lit" : undefined);
  });
  const rest = total - shown.reduce((sum, { bytes }) => sum + bytes, 0);
  return groups.length > shown.length ? [...made, row("", `${groups.length - shown.length} more`, rest)] : made;
}

class View {
  private readonly chart: Chart;
  private readonly heading = h("div", { class: "memory-bar" });
  private readonly list = h("div", { class: "memory-list" });

  constructor(
    private readonly sheet: Sheet,
    private readonly lifetimes: Lifetimes,
    private readonly state: { by: Grouping },
  ) {
    this.chart = new Chart(sheet.session, lifetimes, () => this.drawList(), sheet.open);
    this.drawList();
  }

  update(): void {
    this.chart.draw();
    this.drawList();
    const lit = this.list.querySelector<HTMLElement>("tr.lit");
    if (lit && !this.list.matches(":focus-within")) this.list.scrollTop = lit.offsetTop - this.list.clientHeight / 3;
  }

  parts(targets: Child): Child[] {
    const { chart, lifetimes } = this;
    const { peakStep, reserved, isEstimated, notes } = lifetimes.answer;
    const compiler = this.sheet.session.isXla ? "XLA" : "the compiler";
    const legend = ["argument or constant", "temporary", "result"].map((role) =>
      h("span", { class: `memory-key ${role.split(" ")[0]}` }, role),
    );
    const basis = isEstimated ? "" : `From ${compiler}'s buffer plan, with no run. `;
    const allocated = reserved === null ? "" : `A run allocates ${size(reserved)} in all. `;
    const summary = h(
      "div",
      { class: "memory-bar" },
      h("strong", { class: "memory-peak" }, `Peak ${size(lifetimes.totals[peakStep])}`),
      h("span", { class: "muted" }, this.sheet.session.withExtent(isEstimated ? "estimated" : "as planned", ", ")),
      targets,
      h("span", { class: "controls" }, chart.zoomOut, chart.zoomIn),
    );
    return [
      h(
        "div",
        { class: "memory" },
        h("div", {}, summary, chart.element, h("div", { class: "memory-bar" }, chart.readout)),
        h("div", {}, this.heading, this.list),
      ),
      remark(...legend, basis, allocated, notes.join(" ")),
    ];
  }

  private drawList(): void {
    const { chart, lifetimes, state } = this;
    const { session } = this.sheet;
    const { peakStep, steps } = lifetimes.answer;
    const [name, lineage] = steps[chart.step];
    const group = (by: Grouping) => {
      state.by = by;
      this.drawList();
    };
    refill(
      this.heading,
      choices("Group by", GROUPINGS, state.by, group),
      chart.step !== peakStep && h("button", { class: "link", click: () => chart.moveTo(peakStep) }, "Go to the peak"),
    );
    const alive = lifetimes.aliveAt(chart.step);
    const hasNoLines = state.by === "line" && !lifetimes.buffers.some(({ line }) => line);
    const when = chart.step === peakStep ? `the peak, step ${peakStep}` : `step ${chart.step}`;
    const step = h("button", { class: "link long", title: name, click: () => session.select(lineage) }, name);
    const head = h("tr", {}, h("th", { colspan: 3 }, h("div", { class: "memory-step" }, `Alive at ${when}: `, step)));
    const body = rows(session, alive, state.by, lifetimes.totals[chart.step]);
    const columns = h("colgroup", {}, h("col"), h("col", { width: 66 }), h("col", { width: 48 }));
    refill(
      this.list,
      h("table", {}, columns, h("thead", {}, head), h("tbody", {}, ...body)),
      hasNoLines && remark("This module's metadata names no lines of Python."),
    );
  }
}

export const memoryTab: Tab = {
  name: "Memory",
  css,
  open(sheet) {
    const state: { by: Grouping } = { by: "op" };
    let view: View | undefined;
    const show = (target: string | null) =>
      sheet.draw(async () => {
        const answer = await sheet.session.ask("memory", { target });
        if (!answer.buffers.length) return [remark("This module has no array that takes any memory.")];
        const targets = answer.targets.map((name, k): [string | null, string] => [k ? name : null, shortTarget(name)]);
        view = new View(sheet, new Lifetimes(answer), state);
        return view.parts(targets.length > 1 && choices("Target", targets, target, show));
      });
    sheet.on(["selection"], () => view?.update());
    const first = sheet.session.overview.stages.find(({ target }) => target)?.target ?? sheet.panes.target;
    const follow = () => show(sheet.panes.target === first ? null : sheet.panes.target);
    sheet.on(["target"], follow);
    follow();
  },
};
