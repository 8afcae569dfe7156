// What Python sends. documents.py, graph.py, heat.py and measured.py in explorer/view write these.

export type StageKind = "python" | "hlo" | "buffers" | "loops" | "mlir" | "llvm" | "asm" | "ptx" | "sass";

export interface StageInfo {
  name: string;
  title: string;
  kind: StageKind;
  target: string | null;
  drawable: boolean;
  /** How long the pass took, where that was measured. */
  took: Duration | null;
}

export type Duration = [seconds: number, text: string];

export function isMachineCode({ kind }: StageInfo): boolean {
  return kind === "asm" || kind === "ptx" || kind === "sass";
}

/** A lineage's id is greater than those of its parents. */
export interface LineageInfo {
  id: number;
  name: string;
  parents: number[];
  rule?: string;
  opcode?: string;
  shape?: string;
  flops?: string;
  /** The user's line, such as model.py:14. An op of a jitted helper that is not inlined has that of each call. */
  lines?: string[];
  /** Where it has no line, its op_name. Older outputs have a line here. */
  source?: string;
  /** What this op does, where there is more to say than the help of its opcode. */
  says?: string;
}

export interface KernelInfo {
  name: string;
  lineage: number;
  /** Like `bytes`, for one launch. */
  flops: string;
  bytes: string;
  /** In one run. Null where the data decides. */
  launches?: number | null;
  /** Why a cost or the number of launches is not known. */
  note?: string;
  schedules: Record<string, string>;
  /** The library that runs it, if it is a call with no IR. */
  library: string;
}

export interface DecisionInfo {
  topic: string;
  subject: number;
  choice: string;
  reason: string;
  target: string | null;
  /** On this GPU target, the op goes by way of the host. */
  byHost: boolean;
}

/** An edge between two kernels that the compiler left. */
export interface Unfused {
  producer: number;
  consumer: number;
  /** In the compiler's own words. */
  reason: string;
  meaning: string;
  bytes: string;
  /** Of bytes. */
  count: number;
  /** The attributes of its edge. */
  dot: string;
}

export interface Overview {
  name: string;
  compiler: "explorer" | "xla";
  /** The same input can be given to the other compiler. */
  canSwitch: boolean;
  /** XLA's reasons for not fusing are slow to get, so they wait until the user asks. */
  reasonsWait: boolean;
  /** It has only the input of a large module, which is compiled once its graph is up. */
  isFirstLook: boolean;
  /** Why Run has nothing to run. Empty if it has. */
  cannotRun: string;
  /** The tab that the view opens on. */
  tab: string | null;
  /** The modules of a dump. */
  modules: { name: string; size: string }[];
  /** The one of them that is shown, where that is known. */
  module: string | null;
  instructions: number;
  targets: string[];
  /** ptxas is installed, and there is a GPU target. */
  hasResources: boolean;
  stages: StageInfo[];
  kernels: KernelInfo[];
  decisions: DecisionInfo[];
  lineages: LineageInfo[];
  help: Record<string, string>;
  problems: string[];
  notes: string[];
}

export type Line = [
  text: string,
  lineage: number | null,
  kernel: string | null,
  noise: boolean,
  inferred: boolean,
  source?: SourceLine,
];

/** A line of Python, or one of StableHLO that became several instructions. */
export interface SourceLine {
  /** Such as model.py:14. */
  place: string;
  number: number;
  /** The instructions made on or under the line. */
  members: number[];
  /** Those of them for which no line in the stage lies further down the stack. */
  own: number[];
  /** Those in a helper that other lines call too. What is inlined from them belongs to its own call. */
  shared?: number[];
}

export interface StageText {
  lines: Line[];
  /** Those that the overview lacks. */
  lineages: LineageInfo[];
}

/** What equal ops share. Costs are for one execution, counted from the shapes, and null where they cannot be. */
export type OpKind = [
  opcode: string,
  operation: string,
  shortShape: string,
  /** A constant's value, or a fusion's opcodes. */
  detail: string,
  sentence: string,
  flops: number | null,
  bytes: number | null,
  shape: string,
  /** Why a cost is null, or else what was assumed. */
  note?: string,
  /** Of a loop. */
  trips?: number | null,
];

/** `inputs` are positions in its computation. The other numbers, but the lineage, index the tables of the StageGraph. */
export type GraphOp = [
  name: string,
  lineage: number,
  kind: number,
  inputs: number[],
  scope: number,
  place: number,
  computations?: number[],
];

export interface StageGraph {
  stage: string;
  /** The DOT statements that every drawing starts with. */
  style: string;
  /** The entry first. Each op follows its operands. `runs` is how often one run can enter it, where that is known. */
  computations: { name: string; ops: GraphOp[]; parameters: number[]; root: number; runs?: number | null }[];
  kinds: OpKind[];
  /** Each from the outermost name inwards. */
  scopes: string[][];
  /** Python stacks, each from the innermost "model.py:14" outwards. */
  places: string[][];
  /** For each of those, the ones that are the op's own line. Without it, that is the first. */
  sources?: string[][];
  /** All that HLO has. */
  opcodes?: string[];
  /** Those that the overview lacks. */
  lineages: LineageInfo[];
}

/** What ptxas reports for one function of a kernel. The document has a list for each GPU target. */
export interface Resources {
  kernel: string;
  function: string;
  registers: number;
  shared: number;
  stack: number;
  spill_stores: number;
  spill_loads: number;
  occupancy: number;
  limited_by: string;
}

export type Figures = [
  executions: number,
  requests: number,
  sectors: number,
  bytesUsed: number,
  bankConflicts: number,
  divergent: number,
];

export interface Counts {
  /** By line of the PTX, from 1. */
  lines: Record<number, Figures>;
  /** By lineage, of ops and of kernels. */
  ops: Record<number, Figures>;
  blocks: Record<string, [simulated: number, launched: number]>;
  total: Figures;
}

/** The last run on the simulator. The document is null before the first. */
export interface Simulated {
  /** Those whose text is the PTX that ran. */
  stages: number[];
  notes: string[];
  counts?: Counts;
  fault?: { message: string; line: number | null };
}

/** The kernels' times in the last run. The document is null before the first. */
export interface Measured {
  total: Duration;
  /** By lineage: a kernel's own time, and for an op that of the kernels that hold it. */
  ops: Record<number, Duration>;
  /** By line of the Python stage, from 1: the time of the kernels that hold any of its ops. */
  lines: Record<number, Duration>;
  notes: string[];
}

export type Progress = [doing: string, fraction: number | null];

export interface RunnerState {
  running: boolean;
  outcome: string;
  progress: Progress | null;
  /** Goes up when the document "simulated" changes. */
  simulated: number;
  /** Goes up when the document "measured" changes. */
  measured: number;
  /** Goes up when all documents change, to those of another compiler or module. */
  opened: number;
}
