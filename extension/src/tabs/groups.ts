// Which sheets there are, under which question, and when each has something to say.
import { runsOf } from "../data/runs";
import type { Session } from "../data/session";
import { communicationTab } from "./communication";
import { compareTab } from "./compare";
import { decisionsTab } from "./decisions";
import { elementsTab } from "./elements";
import { kernelsTab } from "./kernels";
import { memoryTab } from "./memory";
import { passesTab } from "./passes";
import { programsTab } from "./programs";
import { askSummary, summaryTab } from "./summary";
import type { Tab } from "./tab";
import { timelineTab } from "./timeline";
import { timingTab } from "./timing";
import { valuesTab } from "./values";
import { whatIfTab } from "./what-if";
import { editTab } from "./what-if/edit";

export interface Group {
  name: string;
  sheets: Tab[];
  /** Stands for the sheet that has the group's name. */
  ownLabel?: string;
}

export const GROUPS: Group[] = [
  { name: "Summary", sheets: [summaryTab] },
  { name: "Time", sheets: [timingTab, timelineTab], ownLabel: "Kernels and lines" },
  { name: "Memory", sheets: [memoryTab] },
  { name: "Communication", sheets: [communicationTab] },
  { name: "Values", sheets: [valuesTab] },
  { name: "Compiler", sheets: [kernelsTab, decisionsTab, passesTab, elementsTab] },
  { name: "What if", sheets: [whatIfTab, editTab, compareTab], ownLabel: "Options" },
  { name: "Programs", sheets: [programsTab] },
];

/** Links and stored outputs of earlier releases have these. */
const EARLIER_NAMES = new Map([["Timing", timingTab]]);

export function sheetNamed(name: string | null): Tab | undefined {
  return GROUPS.flatMap(({ sheets }) => sheets).find((tab) => tab.name === name) ?? EARLIER_NAMES.get(name ?? "");
}

const isCompiled = ({ overview }: Session) => !overview.problems.length || overview.kernels.length > 0;

/** Without a kernel, a sheet has only what was stored. */
const ifStored = <T>(answer: Promise<T>, has: (answer: T) => unknown) =>
  answer.then((found) => Boolean(has(found))).catch(() => false);

function hasTimes(session: Session): boolean | Promise<boolean> {
  const { last, failure, recorded } = runsOf(session).shown;
  if (last || failure || recorded) return true;
  if (session.canRun) return isCompiled(session);
  const timing = (session.isLive ? session.firstScreen : Promise.resolve()).then(() => session.ask("timing"));
  return ifStored(timing, ({ profile, sweep }) => profile ?? sweep);
}

const CONDITIONS = new Map<Tab, (session: Session) => boolean | Promise<boolean>>([
  [summaryTab, (session) => session.isLive || ifStored(askSummary(session), Boolean)],
  [timingTab, hasTimes],
  [communicationTab, ({ overview }) => Boolean(overview.hasCollectives)],
  [timelineTab, ({ overview }) => Boolean(overview.hasTimeline)],
  [
    valuesTab,
    (session) =>
      session.isLive ||
      ifStored(session.ask("findings"), ({ nan, errors, departure }) => nan ?? errors ?? departure).then(
        (has) => has || ifStored(session.ask("findings_in_full"), () => true),
      ),
  ],
  [kernelsTab, isCompiled],
  [decisionsTab, (session) => isCompiled(session) || session.overview.decisions.length > 0],
  [passesTab, (session) => isCompiled(session) || Boolean(passesTab.count?.(session))],
  [programsTab, ({ overview }) => (overview.programs ?? 0) > 1],
  [whatIfTab, ({ isLive }) => isLive],
  [editTab, ({ isLive }) => isLive],
  [compareTab, (session) => session.isLive || ifStored(session.ask("comparison"), Boolean)],
]);

const WITHOUT_HLO = new Set([summaryTab, timingTab, timelineTab, kernelsTab, compareTab, programsTab]);

export function hasContent(tab: Tab, session: Session): boolean | Promise<boolean> {
  if (session.overview.lacksHlo && !WITHOUT_HLO.has(tab)) return false;
  return CONDITIONS.get(tab)?.(session) ?? true;
}
