// A stage's text with LLVM's remarks under the lines that they are about.
import type { LlvmRemark, TextLine } from "../data/generated";
import { kernelInView, kernelsWithIr, llvmTimeline } from "../data/passes";
import type { Session } from "../data/session";
import { type Note, TextView } from "./text-view";

/** Each takes a compile of its own, so of more kernels only the one in view is asked for. */
const FEW_KERNELS = 4;
const HEAD = /^define [^@]*@([\w.$]+)|^_?([A-Za-z][\w$]*):|\.entry ([\w$]+)/;

/** For "function:debug line", the first line of IR or of assembly. A function's head stands for lines 0 and 1. */
function firstLines(lines: TextLine[], isIr: boolean): Map<string, number> {
  const locations = new Map<string, string>();
  for (const [text] of isIr ? lines : []) {
    const found = text.match(/^(!\d+) = (?:distinct )?!DILocation\(line: (\d+),/);
    if (found) locations.set(found[1], found[2]);
  }
  const firsts = new Map<string, number>();
  let symbol = "";
  let location: string | undefined;
  lines.forEach(([text, , , isNoise], index) => {
    const head = !isNoise && text.match(HEAD);
    if (head && (head[1] || !isIr)) {
      symbol = head[1] ?? head[2] ?? head[3];
      firsts.set(`${symbol}:0`, index).set(`${symbol}:1`, index);
    }
    if (isIr) location = locations.get(text.match(/!dbg (!\d+)/)?.[1] ?? "");
    else location = text.match(/^\s*\.loc\s+\d+\s+(\d+)/)?.[1] ?? location;
    if (!isNoise && !firsts.has(`${symbol}:${location}`)) firsts.set(`${symbol}:${location}`, index);
  });
  return firsts;
}

export class RemarksView extends TextView {
  private readonly firsts: Map<string, number>;
  private readonly target: string;
  private readonly stopFollowing: () => void;
  private kernels: string[] = [];

  constructor(session: Session, stage: number, lines: TextLine[]) {
    super(session, stage, lines);
    const { kind, target } = session.overview.stages[stage];
    this.firsts = firstLines(lines, kind === "llvm");
    this.target = target as string;
    this.stopFollowing = session.listen(({ what }) => ["selection", "filter"].includes(what) && this.fetch());
    this.fetch();
  }

  override destroy(): void {
    this.kernels = [];
    this.stopFollowing();
    super.destroy();
  }

  private async fetch(): Promise<void> {
    const all = kernelsWithIr(this.session);
    const kernels = all.length <= FEW_KERNELS ? all : [kernelInView(this.session, this.kernels[0]) as string];
    if (String(kernels) === String(this.kernels)) return;
    this.kernels = kernels;
    const notes = await Promise.all(kernels.map((kernel) => this.notesOn(kernel)));
    if (kernels === this.kernels) this.annotate(notes.flat());
  }

  private async notesOn(kernel: string): Promise<Note[]> {
    const line = this.lines.findIndex(([text, , owner, isNoise]) => owner === kernel && !isNoise && HEAD.test(text));
    const found = await llvmTimeline(this.session, this.target, kernel).catch((error: Error) => error);
    if (found instanceof Error) return [{ line, by: "No remarks", text: found.message }];
    const note = ({ function: symbol, location, pass, message }: LlvmRemark): Note => {
      const own = this.firsts.get(`${symbol}:${location}`);
      const text = own === undefined ? `${message} (about a line that this stage lacks)` : message;
      return { line: own ?? this.firsts.get(`${symbol}:0`) ?? line, by: pass, text };
    };
    return found.remarks.length ? found.remarks.map(note) : [{ line, by: "No remarks", text: found.whyFew }];
  }
}
