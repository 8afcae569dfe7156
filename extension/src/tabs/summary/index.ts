// What to change, and where the time and the memory go by line. explorer/view/tabs/summary.py answers.
import { type Child, h, plural } from "../../common/dom";
import { duration, percent, shortTarget, size, work } from "../../common/units";
import { findingsOf } from "../../data/findings";
import type { ShownSummary } from "../../data/generated";
import { runsOf } from "../../data/runs";
import type { Session } from "../../data/session";
import { phaseBar, phaseLegend, phasesIn, plainBar } from "../bars";
import { LineLinks } from "../lines";
import linesCss from "../lines.css";
import { recompileNotice } from "../programs";
import { remark, type Sheet, type Tab } from "../tab";
import { groupTimeBy } from "../timing";
import { findingsPart } from "./findings";
import css from "./summary.css";

/** Past this, the answer takes long enough to keep a click waiting. */
const MOST_INSTRUCTIONS_UNASKED = 10_000;
const asked = new WeakSet<Session>();

/** `standIn` is the target whose memory it has, if that is not the one that was asked for. */
type Found = ShownSummary & { standIn?: string };

const muted = (text: string) => h("span", { class: "long muted", title: text }, text);
const sentence = (text: string) => `${text[0].toUpperCase()}${text.slice(1)}.`;
const sum = (amounts: number[]) => amounts.reduce((sum, amount) => sum + amount, 0);

function table(kind: string, links: LineLinks, rows: [name: string, ...cells: Child[]][]): HTMLElement {
  const row = ([name, ...cells]: (typeof rows)[number]) =>
    h(
      "tr",
      { class: links.isLit(name) ? "lit" : undefined },
      ...[links.cell(name), ...cells].map((cell) => h("td", {}, cell)),
    );
  return h("table", { class: kind }, h("tbody", {}, ...rows.map(row)));
}

function section(title: Child, details: Child[], body: Child): HTMLElement {
  return h("section", {}, h("h4", {}, h("b", {}, title), ...details), body);
}

function times(sheet: Sheet, summary: ShownSummary, links: LineLinks): HTMLElement {
  const rows = summary.times.map(([, row]) => row);
  const seconds = rows.map((row) => row.seconds);
  const [total, most, phases] = [sum(seconds), Math.max(...seconds), phasesIn(rows)];
  const how = summary.recorded ? `recorded ${summary.recorded}` : `measured on ${shortTarget(summary.timedOn ?? "")}`;
  const showAll = () => {
    groupTimeBy(sheet.session, "line");
    sheet.openTab("Time");
  };
  return section(
    `Time by ${summary.hasPython ? "line" : "op"}`,
    [
      muted(`${duration(total)} in kernels, ${how}`),
      h("button", { class: "link", "aria-label": "All times", click: showAll }, "All"),
    ],
    table(
      "times",
      links,
      summary.times.map(([name, row]) => [
        name,
        duration(row.seconds),
        phaseBar(row, phases, most),
        percent(row.seconds / (total || 1)),
      ]),
    ),
  );
}

function counts({ session }: Sheet, summary: ShownSummary, links: LineLinks): HTMLElement {
  const { counts, unknown } = summary;
  const runs = runsOf(session);
  const canTime = session.canRun && !summary.timedOn && runs.place?.target !== "sim";
  const start = { class: "link", click: () => runs.start() };
  const offer = canTime && summary.kernels !== null && h("button", start, "Measure the time");
  const hasTraffic = counts.some(([, , bytes]) => bytes !== null);
  const most = (column: 1 | 2) => Math.max(...counts.map((row) => row[column] ?? 0));
  const figure = (amount: number | null, say: typeof size, isPartial: boolean, most: number): Child[] => [
    amount ? `${isPartial ? "≥ " : ""}${say(amount)}` : h("span", { class: "muted" }, isPartial ? "unknown" : "–"),
    plainBar((amount ?? 0) / most),
  ];
  const rows = counts.map(([name, flops, bytes, isPartial]): [string, ...Child[]] => [
    name,
    ...figure(flops, work, isPartial, most(1)),
    ...(hasTraffic ? figure(bytes, size, isPartial, most(2)) : []),
  ]);
  // The problems stand above the panes, in full.
  const why = session.overview.problems.length ? "The module was not compiled" : unknown.flops;
  return section(
    `Estimated cost by ${summary.hasPython ? "line" : "op"}`,
    [rows.length > 0 && offer],
    rows.length ? table("counts", links, rows) : remark(sentence(why ?? "It computes nothing")),
  );
}

function memory(sheet: Sheet, summary: Found, links: LineLinks): HTMLElement {
  const { memory, peak, isPeakEstimated, unknown, standIn } = summary;
  const title = standIn ? `Peak memory on ${shortTarget(standIn)}` : "Peak memory";
  if (!peak) return section(title, [], remark(sentence(unknown.peak ?? "No array takes any memory")));
  const most = Math.max(...memory.map(([, bytes]) => bytes));
  return section(
    title,
    [
      muted(`${size(peak)}, ${isPeakEstimated ? "estimated" : "as planned"}`),
      h("button", { class: "link", "aria-label": "All buffers", click: () => sheet.openTab("Memory") }, "All"),
    ],
    table(
      "peak",
      links,
      memory.map(([name, bytes]) => [name, size(bytes), plainBar(bytes / most), percent(bytes / peak)]),
    ),
  );
}

function recompiled(sheet: Sheet, why: string): HTMLElement {
  const click = () => sheet.openTab("Programs");
  const all = (sheet.session.overview.programs ?? 0) > 1 && h("button", { class: "link", click }, "All programs");
  return h("header", {}, ...recompileNotice(why), ". ", all);
}

function footer(session: Session, summary: ShownSummary): HTMLElement {
  const { kernels, work, traffic, sent, devices, times, notes, unknown } = summary;
  const totals = [
    kernels !== null && plural(kernels, "kernel"),
    work,
    traffic && `${traffic} of traffic`,
    sent && `${sent} sent`,
  ];
  const words = [
    times.length > 0 && "The split inside a kernel is estimated.",
    kernels !== null && sentence(totals.filter(Boolean).join(", ")),
    kernels !== null && (unknown.flops ?? unknown.bytes) && sentence(unknown.flops ?? unknown.bytes),
    ...notes,
  ];
  const extent = session.overview.extent ?? (devices > 1 && `on each of ${devices} devices`);
  const perDevice = extent && h("span", { class: "caution" }, `Figures are those ${extent}. `);
  return h("footer", {}, ...phaseLegend(times.map(([, row]) => row)), perDevice, words.filter(Boolean).join(" "));
}

/** A stored output may have had room only for its first target's. */
export function askSummary(session: Session, target = session.overview.targets[0]): Promise<Found> {
  const first = session.overview.targets[0];
  const answer = session.ask("summary", { target: target === first ? null : target });
  if (session.isLive || target === first) return answer;
  return answer.catch(async () => ({ ...(await askSummary(session)), standIn: first }));
}

/** An output from before there were findings has none, and says nothing of them. */
async function findings(sheet: Sheet): Promise<Child> {
  const { session } = sheet;
  try {
    const review = await findingsOf(session).fetch();
    return findingsPart(sheet, review, await LineLinks.of(session, review.ops));
  } catch (error) {
    const why = `The findings could not be made: ${(error as Error).message}`;
    return session.isLive && h("div", { class: "findings" }, remark(why));
  }
}

function open(sheet: Sheet): void {
  const { session, panes } = sheet;
  const { isFirstLook, instructions } = session.overview;
  let answer: Promise<[Found, LineLinks]> | undefined;

  async function fetch(): Promise<[Found, LineLinks]> {
    if (session.isLive) await session.firstScreen;
    sheet.open.throwIfAborted();
    const summary = await askSummary(session, panes.target);
    return [summary, await LineLinks.of(session, summary.ops)];
  }

  const draw = (): Promise<void> =>
    sheet.draw(async () => {
      if (isFirstLook) return [remark("The summary follows once the module is compiled.")];
      if (session.isLive && instructions > MOST_INSTRUCTIONS_UNASKED && !asked.has(session)) {
        const ask = h("button", { class: "link", click: () => asked.add(session) && draw() }, "Sum up");
        return [
          remark(
            ask,
            ` the work and the memory of its ${plural(instructions, "instruction")}, by line, and look for findings.`,
          ),
        ];
      }
      answer ??= fetch();
      const [summary, links] = await answer;
      const found = await findings(sheet);
      const first = (summary.times.length ? times : counts)(sheet, summary, links);
      const again = summary.recompiled && recompiled(sheet, summary.recompiled);
      return [
        h("div", { class: "summary" }, found, again, first, memory(sheet, summary, links), footer(session, summary)),
      ];
    });

  const askAgain = () => {
    answer = undefined;
    draw();
  };
  sheet.onMeasured(askAgain);
  sheet.on(["target"], askAgain);
  sheet.on(["selection"], draw);
  draw();
}

export const summaryTab: Tab = { name: "Summary", css: linesCss + css, open };
