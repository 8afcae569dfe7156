// Buffer lifetimes, as explorer/view/tabs/memory.py gives them.
import type { Home, MemoryChart } from "../../data/generated";

export interface Buffer {
  name: string;
  lineage: number;
  shape: string;
  bytes: number;
  role: Home;
  first: number;
  last: number;
  opcode: string;
  line: string | null;
}

export class Lifetimes {
  /** The largest first. */
  readonly buffers: Buffer[];
  readonly totals: number[];

  constructor(readonly answer: MemoryChart) {
    this.buffers = answer.buffers
      .map(([name, lineage, shape, bytes, role, first, last, opcode, line]) => {
        return { name, lineage, shape, bytes, role, first, last, opcode, line };
      })
      .sort((a, b) => b.bytes - a.bytes);
    this.totals = this.inUse(this.buffers);
  }

  inUse(buffers: Buffer[]): number[] {
    const changes = new Array<number>(this.answer.steps.length + 1).fill(0);
    for (const { first, last, bytes } of buffers) {
      changes[first] += bytes;
      changes[last + 1] -= bytes;
    }
    for (let step = 1; step < changes.length; step++) changes[step] += changes[step - 1];
    return changes.slice(0, -1);
  }

  aliveAt(step: number): Buffer[] {
    return this.buffers.filter(({ first, last }) => first <= step && step <= last);
  }
}

export function isHeld({ role }: Buffer): boolean {
  return role === "argument" || role === "constant";
}
