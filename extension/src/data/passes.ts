// What explorer/view/tabs/passes.py answers, each asked once.
import type { DiffGap, DiffLine, HloTimeline, LlvmTimeline, PackedDiffs, PassChange, Questions } from "./generated";
import type { Answer, Asking, Session } from "./session";

export type Row = (DiffLine & { kernel: string | null }) | DiffGap;

const answers = new WeakMap<Session, Map<string, Promise<unknown>>>();

function once<Q extends keyof Questions>(session: Session, asking: Asking<Q>, ifNotStored = ""): Promise<Answer<Q>> {
  const known = answers.get(session) ?? new Map();
  answers.set(session, known);
  const key = JSON.stringify(asking);
  const fail = (error: Error) => {
    known.delete(key);
    throw session.isLive || !ifNotStored ? error : new Error(ifNotStored);
  };
  if (!known.has(key)) known.set(key, session.ask<Q>(...asking).catch(fail));
  return known.get(key);
}

const TOO_LARGE = "A saved view of a large module leaves this out. Open the trace in a notebook to see it.";
const NOT_OPENED =
  "In a large module, a saved view holds LLVM's passes only for the kernels that were opened before it was saved.";

export function timeline(session: Session): Promise<HloTimeline> {
  return once(session, ["passes"]);
}

export function rewrites(session: Session): Promise<PassChange[]> {
  return once(session, ["pass_changes"], TOO_LARGE);
}

export function llvmTimeline(session: Session, target: string, kernel: string): Promise<LlvmTimeline> {
  return once(session, ["llvm_passes", { target, kernel }], NOT_OPENED);
}

function unpack({ lines, diffs }: PackedDiffs, key: number): Row[] {
  return diffs[key].flatMap(([mark, first, count]): Row[] =>
    mark === "gap"
      ? [{ mark, count }]
      : lines.slice(first, first + count).map(([text, lineage, kernel]) => ({ mark, text, lineage, kernel })),
  );
}

export async function stageDiff(session: Session, stage: number): Promise<Row[]> {
  return unpack(await once(session, ["stage_diff", { stage }], TOO_LARGE), stage);
}

/** A report holds all of a kernel's diffs in one answer. */
export async function llvmDiff(session: Session, target: string, kernel: string, run: number): Promise<Row[]> {
  const keywords = session.isLive ? { target, kernel, run } : { target, kernel };
  return unpack(await once(session, ["llvm_diffs", keywords], NOT_OPENED), run);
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
