// The ops' shardings, by stage. They are asked for only in a program of several devices.
import type { ShownSharding, StageShardings } from "./generated";

/** A string says why it is not known. */
export type Found = ShownSharding | string | undefined;

/** An op of a pass's module may bear the lineage of one of these, which then says what it is. */
const MAIN_STAGES = ["input", "fusion"];

export class Shardings {
  private readonly asked = new Map<string, Promise<void>>();
  private readonly known = new Map<string, StageShardings>();

  constructor(
    /** Undefined where there is nothing to ask. */
    private readonly ask: ((stage: string) => Promise<StageShardings>) | undefined,
    private readonly arrived: () => void,
  ) {}

  /** It never rejects: an older output has none, and a stored one only those of some stages. */
  async fetch(...stages: string[]): Promise<void> {
    const { ask } = this;
    if (!ask) return;
    const own = (stages.length ? stages : MAIN_STAGES).map((stage) => {
      const keep = (found: StageShardings) => {
        this.known.set(stage, found);
        this.arrived();
      };
      if (!this.asked.has(stage))
        this.asked.set(
          stage,
          ask(stage).then(keep, () => undefined),
        );
      return this.asked.get(stage);
    });
    await Promise.all(own);
  }

  has(stage: string): boolean {
    return this.known.has(stage);
  }

  /** With no stage, it is that of the first which has the op. */
  of(lineage: number | undefined, stage?: string): Found {
    for (const name of stage ? [stage] : [...MAIN_STAGES, ...this.known.keys()]) {
      const { ops, kinds } = this.known.get(name) ?? {};
      const index = ops?.[lineage ?? -1];
      if (index !== undefined) return kinds?.[index];
    }
    return undefined;
  }
}
