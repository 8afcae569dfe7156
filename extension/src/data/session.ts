// The state that all parts of one viewer share.
import type {
  Answered,
  DecisionInfo,
  Documents,
  KernelInfo,
  LineageInfo,
  Overview,
  Questions,
  SimulatorHeat,
  SourceLine,
  StageGraph,
  TextLine,
  UnfusedInfo,
} from "./generated";
import { Counters, type Heat, type MetricName, type Reading, Times } from "./heat";
import type { Host, Progress } from "./host";
import { readDocument } from "./host";
import { type Choice, Lineages, Selection } from "./lineages";
import { Poses } from "./poses";
import { Shardings } from "./shardings";

/** `origin` is the part in which the user made the selection: it alone does not scroll. */
export type Change =
  | { what: "selection"; origin?: object }
  | { what: "filter" | "loaded" | "heat" | "progress" | "resources" | "unfused" | "shardings" | "target" };

export type Keywords<Q extends keyof Questions> = Questions[Q]["keywords"];
export type Answer<Q extends keyof Questions> = Questions[Q]["answer"];
/** A question and its keywords, which may be left out if it needs none. */
export type Asking<Q extends keyof Questions> = [
  question: Q,
  ...(Record<string, never> extends Keywords<Q> ? [keywords?: Keywords<Q>] : [keywords: Keywords<Q>]),
];

/** A line of a stage, counted from 1. */
export type StageLine = { stage: number; number: number };

const LARGE_MODULE = 400;
const LONGEST_FIRST_SCREEN_MS = 1500;
/** The input's graph and text are the same once it is compiled, so the view that follows need not wait for them. */
const fromFirstLook = new WeakMap<Host, [string, Promise<unknown>][]>();

export class Session {
  readonly lineages = new Lineages();
  selection: Selection | null = null;
  /** The one on which the selection was made. */
  line: StageLine | null = null;
  poses = new Poses();
  /** The kernel that text is narrowed to. */
  kernel: string | null = null;
  showsNoise = false;
  /** Why the link is inferred, if the selection was made on such a line. */
  whyInferred = "";
  simulated: SimulatorHeat | null = null;
  counters: Counters | null = null;
  times: Times | null = null;
  /** The one of those two that is shown. */
  heat: Heat | null = null;
  metric: MetricName | null = "executions";
  progress: Progress | null = null;
  /** By target. A string says why they are not here, and undefined that nobody has asked. */
  resources?: Documents["resources"] | string;
  /** The ops that a GPU leaves to the host. */
  readonly hosted: number[];
  /** Undefined until it has been asked for. A string says why it is not here. */
  private edges?: UnfusedInfo[] | string;
  /** The edge on which the selection was made. */
  edge: UnfusedInfo | null = null;
  /** The index of the Python stage, or -1. */
  readonly python: number;
  readonly shardings: Shardings;

  private firstScreenIsUp = () => {};
  /** What can wait is asked for after this, so that it does not delay the graph. A view may show no graph. */
  readonly firstScreen = new Promise<void>((resolve) => {
    this.firstScreenIsUp = resolve;
    setTimeout(resolve, LONGEST_FIRST_SCREEN_MS);
  });
  private isCompiling = false;
  private readonly kernelLineages: Set<number>;
  private readonly schedules: Map<number, DecisionInfo[]>;
  private readonly loaded = new Map<number, TextLine[]>();
  private readonly listeners = new Set<(change: Change) => void>();

  constructor(
    readonly overview: Overview,
    readonly host: Host,
    /** Aborted when the view is taken down. */
    readonly open: AbortSignal,
    /** By their keys, those that have been asked for. */
    private readonly documents = new Map<string, Promise<unknown>>(),
  ) {
    this.python = overview.stages.findIndex(({ kind }) => kind === "python");
    this.lineages.add(overview.lineages);
    const isSharded = overview.extent && !overview.lacksHlo;
    const askShardings = isSharded ? (stage: string) => this.ask("shardings", { stage }) : undefined;
    this.shardings = new Shardings(askShardings, () => this.tell({ what: "shardings" }));
    for (const [key, document] of this.isXla ? [] : (fromFirstLook.get(host) ?? [])) this.documents.set(key, document);
    fromFirstLook.delete(host);
    this.kernelLineages = new Set(overview.kernels.map(({ lineage }) => lineage));
    const schedules = overview.decisions.filter(({ topic }) => topic === "schedule");
    this.schedules = Map.groupBy(schedules, ({ subject }) => subject);
    const hosted = schedules.filter(({ byHost }) => byHost);
    this.hosted = [...new Set(hosted.map(({ subject }) => subject))];
  }

  get isXla(): boolean {
    return this.overview.compiler === "xla";
  }

  get canRun(): boolean {
    return this.host.runner !== undefined && !this.overview.cannotRun;
  }

  get canSimulate(): boolean {
    return this.host.runner !== undefined && Boolean(this.overview.canSimulate);
  }

  /** A figure of the kernels, followed by whether it is for one device or for the whole program. */
  withExtent(figure: string, joint = " "): string {
    return this.overview.extent ? figure + joint + this.overview.extent : figure;
  }

  isKernel(lineage: number | null): boolean {
    return lineage !== null && this.kernelLineages.has(lineage);
  }

  schedulesOf(lineage: number): DecisionInfo[] {
    return this.schedules.get(lineage) ?? [];
  }

  /** Generating the code of a large module takes a while, so there it waits until it is asked for. */
  get isLarge(): boolean {
    return this.overview.instructions > LARGE_MODULE;
  }

  /** Returns the function that ends the listening. */
  listen(listener: (change: Change) => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  select(
    choice: Choice | null,
    origin?: object,
    link: { whyInferred?: string; edge?: UnfusedInfo; line?: StageLine } = {},
  ): void {
    this.line = link.line ?? null;
    this.whyInferred = link.whyInferred ?? "";
    this.edge = link.edge ?? null;
    this.selection = choice === null ? null : new Selection(choice, this.lineages, this.isXla);
    const kernels = this.selectedKernels();
    if (this.kernel && kernels.length && !kernels.some(({ name }) => name === this.kernel)) {
      this.narrow(kernels[0].name);
    }
    this.tell({ what: "selection", origin });
  }

  /** Selects a line of Python, such as model.py:14, if it made anything here. */
  async selectPlace(place: string): Promise<void> {
    if (this.python >= 0) await this.lines(this.python).catch(() => undefined);
    const line = this.pythonLines.find((line) => line?.place === place && line.members.length);
    if (line) this.select(line);
  }

  selectedKernels(): KernelInfo[] {
    return this.overview.kernels.filter(({ lineage }) => this.selection?.has(lineage));
  }

  /** Empty until the stage is here. */
  linesHere(stage: number): TextLine[] {
    return this.loaded.get(stage) ?? [];
  }

  /** The lines of the Python stage, each at its place. Empty until the stage is here. */
  get pythonLines(): (SourceLine | undefined)[] {
    return this.linesHere(this.python).map((line) => line[5] ?? undefined);
  }

  get unfused(): UnfusedInfo[] {
    return Array.isArray(this.edges) ? this.edges : [];
  }

  /** Why `unfused` is empty, if that is not because there is nothing. */
  get unfusedMissing(): string {
    if (Array.isArray(this.edges)) return "";
    return this.edges ?? "";
  }

  get canAskWhy(): boolean {
    return this.edges === undefined;
  }

  async fetchUnfused(): Promise<void> {
    if (!this.canAskWhy) return;
    this.edges = `Asking ${this.isXla ? "XLA" : "the compiler"} why it did not fuse${this.overview.reasonsWait ? ". This can take minutes" : ""}…`;
    this.tell({ what: "unfused" });
    const found = await this.read("unfused").catch((error: Error) => error.message);
    if (typeof found !== "string") this.learn(found.lineages);
    this.edges = typeof found === "string" ? found : found.edges;
    this.tell({ what: "unfused" });
  }

  narrow(kernel: string | null): void {
    this.kernel = kernel;
    this.tell({ what: "filter" });
  }

  targetChanged(): void {
    this.tell({ what: "target" });
  }

  showNoise(shown: boolean): void {
    this.showsNoise = shown;
    this.tell({ what: "filter" });
  }

  showHeat(metric: MetricName | null): void {
    this.metric = metric;
    if (metric) this.heat = metric === "time" ? this.times : this.counters;
    this.tell({ what: "heat" });
  }

  heatOfOp(lineage: number | null): Reading | undefined {
    return this.metric && lineage !== null ? this.heat?.ofOp(this.metric, lineage) : undefined;
  }

  showProgress(progress: Progress | null): void {
    if (progress === this.progress) return;
    this.progress = progress;
    this.tell({ what: "progress" });
  }

  async fetchSimulated(): Promise<void> {
    const failed = ({ message }: Error): SimulatorHeat => ({ stages: [], notes: [], fault: { message, line: null } });
    this.simulated = await readDocument(this.host, "simulated").catch(failed);
    this.counters = this.simulated?.counts ? new Counters(this.simulated.counts, this.kernelLineages) : null;
    const counter = this.metric && this.metric !== "time" ? this.metric : "executions";
    this.showHeat(this.times && !this.counters ? "time" : counter);
  }

  async fetchMeasured(): Promise<void> {
    const measured = await readDocument(this.host, "measured").catch(() => null);
    if (!measured) return;
    this.times = new Times(measured, this.kernelLineages, this.overview.extent);
    this.showHeat("time");
  }

  async fetchResources(): Promise<void> {
    this.resources = "ptxas is counting registers…";
    this.tell({ what: "resources" });
    this.resources = await readDocument(this.host, "resources").catch((error: Error) => error.message);
    this.tell({ what: "resources" });
  }

  /** How many lines of a stage the selection lights. Undefined until the stage is here. */
  matches(stage: number): number | undefined {
    const { selection } = this;
    if (!selection) return undefined;
    const { kind } = this.overview.stages[stage];
    return this.loaded
      .get(stage)
      ?.filter((line, _, all) => (this.showsNoise || !line[3]) && selection.lights(line, kind, all)).length;
  }

  async lines(stage: number): Promise<TextLine[]> {
    const { lines, lineages } = await this.read(`text/${stage}`);
    if (!this.loaded.has(stage)) {
      this.loaded.set(stage, lines);
      this.learn(lineages);
      this.tell({ what: "loaded" });
    }
    return lines;
  }

  async graph(stage: number): Promise<StageGraph> {
    const graph = await this.read(`graph/${stage}`);
    this.learn(graph.lineages);
    return graph;
  }

  /** The first screen is there, so the kernel may now be kept busy. */
  graphIsUp(): void {
    setTimeout(this.firstScreenIsUp);
    if (!this.overview.isFirstLook || !this.isLive || this.isCompiling) return;
    this.isCompiling = true;
    const input = this.overview.stages.length - 1;
    fromFirstLook.set(
      this.host,
      [...this.documents].filter(([key]) => key.endsWith(`/${input}`)),
    );
    // If the user interrupts it, the view stays as it is.
    this.ask("compile").catch(() => fromFirstLook.delete(this.host));
  }

  /** There is a kernel to ask. Without one, only the answers that were stored are here. */
  get isLive(): boolean {
    return this.host.runner !== undefined;
  }

  /** Puts one of the questions of explorer/view/tabs. Rejects with a message for the user. */
  async ask<Q extends keyof Questions>(...[question, keywords]: Asking<Q>): Promise<Answer<Q>> {
    const sorted = Object.entries(keywords ?? {}).sort(([a], [b]) => (a < b ? -1 : 1));
    const key = `ask/${question}/${JSON.stringify(Object.fromEntries(sorted))}`;
    const { answer, lineages }: Answered & { answer: Answer<Q> } = JSON.parse(await this.host.read(key));
    this.learn(lineages);
    return answer;
  }

  private learn(lineages: LineageInfo[]): void {
    this.lineages.add(lineages);
    if (this.selection && lineages.length) {
      this.selection = new Selection(this.selection.choice, this.lineages, this.isXla);
    }
  }

  private read<K extends keyof Documents>(key: K): Promise<Documents[K]> {
    if (!this.documents.has(key)) this.documents.set(key, readDocument(this.host, key));
    return this.documents.get(key) as Promise<Documents[K]>;
  }

  private tell(change: Change): void {
    for (const listener of this.listeners) listener(change);
  }
}
