// What explorer/view/tabs/passes.py answers, each asked once.
import type { DiffLine, Gap } from "../text/diff";
import type { Duration } from "./documents";
import type { Session } from "./session";

export interface Step {
  name: string;
  /** The loop or function that it ran on, where that needs saying. */
  unit: string;
  /** The stage that an HLO pass made, or the place of an LLVM pass. Null if it changed nothing. */
  result: number | null;
  took: Duration | null;
  /** Null where the module cannot be read. */
  instructions: number | null;
  growth: number | null;
}

export interface Timeline {
  steps: Step[];
  llvmTargets: string[];
  /** The changes take long to find, so they wait until the user asks. */
  historyWaits: boolean;
}

export type Op = [name: string, opcode: string, lineage: number];
export type Rewrite = [
  stage: number,
  action: "made" | "replaced" | "removed" | "fused",
  rule: string,
  old: Op[],
  made: Op[],
];

export interface Remark {
  message: string;
  run: number;
  pass: string;
  function: string;
  /** The debug line, or 0. */
  location: number;
  lineage: number | null;
}

export interface LlvmTimeline {
  steps: Step[];
  remarks: Remark[];
  whyFew: string;
}

interface Diffs {
  lines: [text: string, lineage: number | null, kernel: string | null][];
  diffs: Record<number, [mark: DiffLine["mark"] | "gap", first: number, count: number][]>;
}

export type Row = (DiffLine & { kernel: string | null }) | Gap;

const answers = new WeakMap<Session, Map<string, Promise<unknown>>>();

function once<T>(session: Session, question: string, keywords = {}, ifNotStored = ""): Promise<T> {
  const known = answers.get(session) ?? new Map();
  answers.set(session, known);
  const key = question + JSON.stringify(keywords);
  const fail = (error: Error) => {
    known.delete(key);
    throw session.isLive || !ifNotStored ? error : new Error(ifNotStored);
  };
  if (!known.has(key)) known.set(key, session.ask<T>(question, keywords).catch(fail));
  return known.get(key);
}

const TOO_LARGE = "A saved view of a large module leaves this out. Open the trace in a notebook to see it.";
const NOT_OPENED =
  "In a large module, a saved view holds LLVM's passes only for the kernels that were opened before it was saved.";

export function timeline(session: Session): Promise<Timeline> {
  return once(session, "passes");
}

export function rewrites(session: Session): Promise<Rewrite[]> {
  return once(session, "pass_changes", {}, TOO_LARGE);
}

export function llvmTimeline(session: Session, target: string, kernel: string): Promise<LlvmTimeline> {
  return once(session, "llvm_passes", { target, kernel }, NOT_OPENED);
}

function unpack({ lines, diffs }: Diffs, key: number): Row[] {
  return diffs[key].flatMap(([mark, first, count]): Row[] =>
    mark === "gap"
      ? [{ mark, count }]
      : lines.slice(first, first + count).map(([text, lineage, kernel]) => ({ mark, text, lineage, kernel })),
  );
}

export async function stageDiff(session: Session, stage: number): Promise<Row[]> {
  return unpack(await once(session, "stage_diff", { stage }, TOO_LARGE), stage);
}

/** A report holds all of a kernel's diffs in one answer. */
export async function llvmDiff(session: Session, target: string, kernel: string, run: number): Promise<Row[]> {
  const keywords = session.isLive ? { target, kernel, run } : { target, kernel };
  return unpack(await once(session, "llvm_diffs", keywords, NOT_OPENED), run);
}

export function kernelsWithIr({ overview }: Session): string[] {
  return overview.kernels.filter(({ library }) => !library).map(({ name }) => name);
}

/** The kernel that the user is looking at: `present`, unless the selection or the filter lies elsewhere. */
export function kernelInView(session: Session, present?: string): string | undefined {
  const selected = session.selectedKernels().flatMap(({ name, library }) => (library ? [] : [name]));
  const kernels = kernelsWithIr(session);
  if (session.kernel && kernels.includes(session.kernel)) return session.kernel;
  return present && selected.includes(present) ? present : (selected[0] ?? present ?? kernels[0]);
}
