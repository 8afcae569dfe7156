// Written by tools/viewer_types.py. Each type is described where Python defines it.

export interface Documents {
  overview: Overview;
  resources: Record<string, Resources[]>;
  simulated: SimulatorHeat | null;
  measured: Measured | null;
  unfused: UnfusedEdges;
  [key: `graph/${number}`]: StageGraph;
  [key: `text/${number}`]: StageText;
}

export interface Questions {
  passes: {
    keywords: Record<string, never>;
    answer: HloTimeline;
  };
  pass_changes: {
    keywords: Record<string, never>;
    answer: PassChange[];
  };
  stage_diff: {
    keywords: { stage: number };
    answer: PackedDiffs;
  };
  llvm_passes: {
    keywords: { target: string; kernel: string };
    answer: LlvmTimeline;
  };
  llvm_diffs: {
    keywords: { target: string; kernel: string; run?: number | null };
    answer: PackedDiffs;
  };
  compile: {
    keywords: Record<string, never>;
    answer: null;
  };
  timing: {
    keywords: Record<string, never>;
    answer: Record<string, unknown>;
  };
  launches: {
    keywords: Record<string, never>;
    answer: Record<string, LaunchSize[]>;
  };
  memory: {
    keywords: { target: string | null };
    answer: MemoryChart;
  };
  "element-choices": {
    keywords: Record<string, never>;
    answer: number[];
  };
  elements: {
    keywords: { op: number; result: number };
    answer: ElementPicture;
  };
  "element-owners": {
    keywords: { op: number; result: number };
    answer: ElementOwners;
  };
  "element-indices": {
    keywords: { op: number; result: number; table: number; page: number };
    answer: number[];
  };
  findings: {
    keywords: Record<string, never>;
    answer: Record<string, unknown>;
  };
  findings_in_full: {
    keywords: Record<string, never>;
    answer: Record<string, unknown>;
  };
  departure_arrays: {
    keywords: Record<string, never>;
    answer: string;
  };
  value: {
    keywords: { op: number; stage?: string | null; iteration?: number; part?: number; axes?: number[] | null; at?: number[] | null; zoomed?: boolean };
    answer: Record<string, unknown>;
  };
  examine: {
    keywords: { what: string; target?: string | null; exact?: boolean };
    answer: null;
  };
  departure_targets: {
    keywords: Record<string, never>;
    answer: unknown;
  };
  comparison: {
    keywords: { switch?: boolean; run?: boolean };
    answer: ShownComparison | null;
  };
  "comparison-diff": {
    keywords: { stage: string; group: number | null };
    answer: (DiffLine | DiffGap | DiffNote)[];
  };
  "what-if": {
    keywords: Record<string, never>;
    answer: Record<string, unknown>;
  };
  "what-if-change": {
    keywords: { targets: string[]; options: Record<string, unknown> };
    answer: null;
  };
  "what-if-reset": {
    keywords: Record<string, never>;
    answer: null;
  };
  "what-if-code": {
    keywords: { kernel: string; language: string; target: string };
    answer: string;
  };
  "what-if-edit": {
    keywords: { kernel: string; language: string; target: string; text: string };
    answer: Record<string, unknown>;
  };
}

export interface EditorAdvice {
  faults: EditorFault[];
  help: Help | null;
  completions: [string, Completion[]];
}

/** explorer/view/snapshot.py */
export interface About {
  date: string;
  machine: string;
  versions: Record<string, string>;
  options: Record<string, string>;
  privacy: string[];
  leftOut: string[];
}

/** explorer/view/documents.py */
export interface Answered {
  answer: unknown;
  lineages: LineageInfo[];
}

/** explorer/answers/elements/picture.py */
export interface ArrayGrid {
  name: string;
  shape: string;
  dims: number[];
  plane: number[];
  margins: [number, number][];
  table: number | null;
}

/** explorer/view/stored.py */
export interface Bundle {
  "application/vnd.hlo-explorer+json": Stored;
  "text/html": string;
}

/** explorer/jupyter/editor.py */
export type Completion = [
  text: string,
  kind: string,
  help: string,
];

/** explorer/view/heat.py */
export type CounterFigures = [
  executions: number,
  requests: number,
  sectors: number,
  bytes_used: number,
  bank_conflicts: number,
  divergent: number,
];

/** explorer/view/overview.py */
export interface DecisionInfo {
  topic: string;
  subject: number;
  choice: string;
  reason: string;
  target: string | null;
  byHost: boolean;
}

/** explorer/view/tabs/changes.py */
export interface DiffGap {
  mark: "gap";
  count: number;
}

/** explorer/view/tabs/changes.py */
export interface DiffLine {
  mark: "same" | "removed" | "added";
  text: string;
  lineage: number | null;
}

export type DiffMark = "same" | "removed" | "added";

/** explorer/view/tabs/changes.py */
export interface DiffNote {
  mark: "note";
  text: string;
}

/** explorer/view/tabs/passes.py */
export type DiffRun = [
  mark: DiffMark | "gap",
  first: number,
  length: number,
];

/** explorer/view/measured.py */
export type Duration = [
  seconds: number,
  text: string,
];

/** explorer/jupyter/editor.py */
export type EditorFault = [
  start: number,
  end: number,
  message: string,
];

/** explorer/view/tabs/elements.py */
export interface ElementOwners {
  kernel: number | null;
  sites: Record<string, StoreSite[] | string>;
}

/** explorer/view/tabs/elements.py */
export interface ElementPicture {
  head: string;
  results: number;
  result: ArrayGrid;
  operands: OperandGrid[];
  readings: ReadFormula[];
  tables: (number[] | null)[];
  notes: string[];
}

/** explorer/jupyter/messages.py */
export interface Envelope {
  id: string;
}

/** explorer/jupyter/messages.py */
export interface ExploreMessage {
  action: "explore";
  name: string;
  text?: string;
}

/** explorer/view/graph.py */
export interface GraphComputation {
  name: string;
  ops: GraphOp[];
  parameters: number[];
  root: number;
  runs?: number | null;
}

/** explorer/view/graph.py */
export type GraphOp = [
  name: string,
  lineage: number,
  kind: number,
  inputs: number[],
  scope: number,
  place: number,
  computations?: number[] | null,
];

/** explorer/view/heat.py */
export interface HeatCounts {
  lines: Record<number, CounterFigures>;
  ops: Record<number, CounterFigures>;
  blocks: Record<string, [number, number]>;
  total: CounterFigures;
}

/** explorer/view/heat.py */
export interface HeatFault {
  message: string;
  line: number | null;
}

/** explorer/jupyter/editor.py */
export type Help = [
  start: number,
  end: number,
  title: string,
  text: string,
];

/** explorer/view/tabs/passes.py */
export interface HloTimeline {
  steps: TimelineStep[];
  llvmTargets: string[];
  historyWaits: boolean;
}

export type Home = "argument" | "constant" | "result" | "temporary";

/** explorer/view/overview.py */
export interface KernelInfo {
  name: string;
  lineage: number;
  flops: string;
  bytes: string;
  launches?: number | null;
  note?: string;
  schedules: Record<string, string>;
  library: string;
}

/** explorer/jupyter/messages.py */
export interface KernelReply {
  id: string;
  error?: string;
}

export type Kind = "agrees" | "noise" | "departs" | "unchecked";

/** explorer/record/record.py */
export interface LaunchSize {
  kernel: string;
  function: string;
  lanes: number | null;
  tasks: number | string | null;
  threads: number | null;
  reason: string;
}

/** explorer/view/lineages.py */
export interface LineageInfo {
  id: number;
  name: string;
  parents: number[];
  rule?: string;
  opcode?: string;
  shape?: string;
  flops?: string;
  lines?: string[];
  source?: string;
  says?: string;
}

/** explorer/view/stored.py */
export interface LiveOutput {
  build: string;
  below: string;
}

/** explorer/view/tabs/passes.py */
export interface LlvmRemark {
  message: string;
  run: number;
  pass: string;
  function: string;
  location: number;
  lineage: number | null;
}

/** explorer/view/tabs/passes.py */
export interface LlvmTimeline {
  steps: TimelineStep[];
  remarks: LlvmRemark[];
  whyFew: string;
}

/** explorer/answers/elements/owners.py */
export interface LoopCounter {
  name: string;
  kind: string;
  value: Term;
  extent: Term;
}

/** explorer/view/measured.py */
export interface Measured {
  total: Duration;
  ops: Record<number, Duration>;
  lines: Record<number, Duration>;
  notes: string[];
}

/** explorer/view/tabs/memory.py */
export interface MemoryChart {
  steps: [string, number][];
  buffers: PackedBuffer[];
  peakStep: number;
  reserved: number | null;
  isEstimated: boolean;
  notes: string[];
  targets: string[];
}

export type Message = RunMessage | ReadMessage | OpenMessage | StoreMessage | ExploreMessage;

/** explorer/view/report.py */
export interface MissingDocument {
  error: string;
}

/** explorer/view/overview.py */
export interface ModuleInfo {
  name: string;
  size: string;
}

/** explorer/view/tabs/passes.py */
export type NumberedOp = [
  name: string,
  opcode: string,
  lineage: number,
];

/** explorer/view/graph.py */
export type OpKind = [
  opcode: string,
  operation: string,
  short_shape: string,
  detail: string,
  sentence: string,
  flops: number | null,
  bytes: number | null,
  shape: string,
  note?: string,
  trips?: number | null,
];

/** explorer/jupyter/messages.py */
export interface OpenMessage {
  action: "open";
  module?: string;
}

/** explorer/view/tabs/elements.py */
export interface OperandGrid {
  name: string;
  shape: string;
  dims: number[];
  plane: number[];
  margins: [number, number][];
  table: number | null;
  lineage: number;
}

/** explorer/view/overview.py */
export interface Overview {
  name: string;
  compiler: string;
  reasonsWait: boolean;
  isFirstLook: boolean;
  canSwitch: boolean;
  cannotRun: string;
  tab: string | null;
  modules: ModuleInfo[];
  module: string | null;
  instructions: number;
  targets: string[];
  hasResources: boolean;
  stages: StageInfo[];
  kernels: KernelInfo[];
  decisions: DecisionInfo[];
  lineages: LineageInfo[];
  help: Record<string, string>;
  problems: string[];
  notes: string[];
}

/** explorer/view/tabs/memory.py */
export type PackedBuffer = [
  name: string,
  lineage: number,
  shape: string,
  bytes: number,
  role: Home,
  first: number,
  last: number,
  opcode: string,
  line: string | null,
];

/** explorer/view/tabs/passes.py */
export interface PackedDiffs {
  lines: [string, number | null, string | null][];
  diffs: Record<number, DiffRun[]>;
}

/** explorer/view/report.py */
export interface PackedDocument {
  data: string;
}

/** explorer/view/tabs/passes.py */
export type PassChange = [
  stage: number,
  action: "made" | "replaced" | "removed" | "fused",
  rule: string,
  old: NumberedOp[],
  made: NumberedOp[],
];

/** explorer/answers/elements/picture.py */
export interface ReadFormula {
  operand: number;
  formula: string;
  at: Term[];
  ranges: number[];
  drives: (number | null)[];
  guards: ["if" | "unless" | "padding", [Term, Term, Term][]][];
  is_framed: boolean;
}

/** explorer/jupyter/messages.py */
export interface ReadMessage {
  action: "read";
  key: string;
}

export type ReportEntry = PackedDocument | MissingDocument;

/** explorer/record/record.py */
export interface Resources {
  kernel: string;
  function: string;
  threads: number;
  registers: number;
  shared: number;
  stack: number;
  spill_stores: number;
  spill_loads: number;
  occupancy: number;
  limited_by: string;
}

/** explorer/jupyter/messages.py */
export interface RunMessage {
  action: "run" | "simulate";
}

/** explorer/jupyter/messages.py */
export interface RunnerState {
  running: boolean;
  outcome: string;
  progress: [string, number | null] | null;
  simulated: number;
  measured: number;
  opened: number;
}

/** explorer/jupyter/messages.py */
export interface SentAhead {
  ahead: string;
}

/** explorer/view/tabs/changes.py */
export interface ShownComparison {
  sides: ShownSide[];
  groups: ShownGroup[];
  stages: [string, StageKind][];
  results: ShownVerdict | null;
  times: string | null;
}

/** explorer/view/tabs/changes.py */
export interface ShownGroup {
  a: ShownKernels;
  b: ShownKernels;
  lineages: number[];
}

/** explorer/view/tabs/changes.py */
export interface ShownKernels {
  names: string[];
  flops: string;
  bytes: string;
  note?: string;
  seconds: string | null;
}

/** explorer/view/tabs/changes.py */
export interface ShownSide {
  label: string;
  kernels: number;
  traffic: string;
  work?: string;
  note?: string;
  peak: string;
  time: ShownTime | null;
}

/** explorer/view/tabs/changes.py */
export interface ShownTime {
  low: number;
  median: number;
  high: number;
  runs: number;
  text: string;
  range: string;
}

/** explorer/view/tabs/changes.py */
export interface ShownVerdict {
  verdict?: Kind;
  agrees: boolean | null;
  summary: string;
  without_elements?: string;
}

/** explorer/view/heat.py */
export interface SimulatorHeat {
  stages: number[];
  notes: string[];
  counts?: HeatCounts;
  fault?: HeatFault;
}

/** explorer/view/text.py */
export interface SourceLine {
  place: string;
  number: number;
  members: number[];
  own: number[];
  shared?: number[];
}

/** explorer/view/graph.py */
export interface StageGraph {
  style: string;
  computations: GraphComputation[];
  kinds: OpKind[];
  scopes: string[][];
  places: string[][];
  sources?: string[][];
  opcodes?: string[];
  stage: string;
  lineages: LineageInfo[];
}

/** explorer/view/overview.py */
export interface StageInfo {
  name: string;
  title: string;
  kind: StageKind;
  target: string | null;
  drawable: boolean;
  took: Duration | null;
}

export type StageKind = "python" | "hlo" | "buffers" | "loops" | "mlir" | "llvm" | "asm" | "ptx" | "sass";

/** explorer/view/text.py */
export interface StageText {
  lines: TextLine[];
  lineages: LineageInfo[];
}

/** explorer/jupyter/messages.py */
export interface StateChange {
  state: RunnerState;
}

/** explorer/jupyter/messages.py */
export interface StoreMessage {
  action: "store";
}

/** explorer/answers/elements/owners.py */
export interface StoreSite {
  counters: LoopCounter[];
  offset: Term;
  conditions: Term[];
}

/** explorer/view/stored.py */
export interface Stored {
  version: number;
  name: string;
  live?: LiveOutput;
  about?: About;
  documents?: string;
  missing?: string;
}

export type Term = number | ["var", number] | ["at", number, Term] | ["+" | "*" | "//" | "%" | "min" | "max", Term, Term];

/** explorer/view/text.py */
export type TextLine = [
  text: string,
  lineage: number | null,
  kernel: string | null,
  noise: boolean,
  inferred: boolean,
  source?: SourceLine | null,
];

/** explorer/view/tabs/passes.py */
export interface TimelineStep {
  name: string;
  unit: string;
  result: number | null;
  took: [number, string] | null;
  instructions: number | null;
  growth: number | null;
}

/** explorer/view/graph.py */
export interface UnfusedEdges {
  edges: UnfusedInfo[];
  lineages: LineageInfo[];
}

/** explorer/view/graph.py */
export interface UnfusedInfo {
  producer: number;
  consumer: number;
  reason: string;
  meaning: string;
  bytes: string;
  count: number;
  dot: string;
}
