// Written by tools/viewer_types.py. Each type is described where Python defines it.

/** Each part that names an op also has its lineage. */
export type Linked<T> = T extends object
  ? { [K in keyof T]: Linked<T[K]> } & (T extends { name: string; computation: string } ? { lineage: number } : unknown)
  : T;

export interface Documents {
  overview: Overview;
  resources: Record<string, KernelResources[]>;
  simulated: SimulatorHeat | null;
  measured: Measured | null;
  run: ShownRun;
  unfused: UnfusedEdges;
  [key: `graph/${number}`]: StageGraph;
  [key: `text/${number}`]: StageText;
}

export interface Questions {
  summary: {
    keywords: { target: string | null };
    answer: ShownSummary;
  };
  review: {
    keywords: Record<string, never>;
    answer: ShownReview;
  };
  "remedy-try": {
    keywords: { kind: string; summary: string };
    answer: null;
  };
  "remedy-tried": {
    keywords: Record<string, never>;
    answer: ShownRemedy | null;
  };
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
  result: {
    keywords: Record<string, never>;
    answer: PrivateParts;
  };
  timing: {
    keywords: Record<string, never>;
    answer: ShownTiming;
  };
  steps: {
    keywords: Record<string, never>;
    answer: ShownSteps;
  };
  timeline: {
    keywords: Record<string, never>;
    answer: ShownTimeline;
  };
  "timeline-open": {
    keywords: { program: number };
    answer: null;
  };
  launches: {
    keywords: Record<string, never>;
    answer: Record<string, LaunchSize[]>;
  };
  peak: {
    keywords: { target: string };
    answer: ShownPeak | null;
  };
  memory: {
    keywords: { target: string | null };
    answer: MemoryChart;
  };
  communication: {
    keywords: Record<string, never>;
    answer: ShownCommunication;
  };
  shardings: {
    keywords: { stage: string };
    answer: StageShardings;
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
    answer: Linked<ValuesFoundSoFar>;
  };
  findings_in_full: {
    keywords: Record<string, never>;
    answer: Linked<ValuesFound>;
  };
  departure_arrays: {
    keywords: Record<string, never>;
    answer: string;
  };
  value: {
    keywords: { op: number; stage?: string | null; iteration?: number; device?: number; part?: number; axes?: number[] | null; at?: number[] | null; zoomed?: boolean };
    answer: ValueSlice;
  };
  examine: {
    keywords: { what: Topic; target?: string | null; exact?: boolean };
    answer: null;
  };
  departure_targets: {
    keywords: Record<string, never>;
    answer: string[];
  };
  comparison: {
    keywords: { switch?: boolean; run?: boolean; simulate?: boolean };
    answer: ShownComparison | null;
  };
  "comparison-diff": {
    keywords: { stage: string; group: number | null };
    answer: (DiffLine | DiffGap | DiffNote)[];
  };
  "what-if": {
    keywords: Record<string, never>;
    answer: WhatIfControls | string;
  };
  "what-if-change": {
    keywords: { targets: string[]; options: Record<string, Setting | string[] | Record<string, number>> };
    answer: null;
  };
  "what-if-reset": {
    keywords: Record<string, never>;
    answer: null;
  };
  "what-if-editing": {
    keywords: Record<string, never>;
    answer: WhatIfEditing;
  };
  "what-if-code": {
    keywords: { kernel: string; language: Language; target: string };
    answer: string;
  };
  "what-if-edit": {
    keywords: { kernel: string; language: Language; target: string; text: string };
    answer: EditOutcome | EditFault;
  };
  mesh: {
    keywords: Record<string, never>;
    answer: ShownMesh | null;
  };
  "mesh-sweep": {
    keywords: { devices: number; axes: string[] };
    answer: null;
  };
  programs: {
    keywords: Record<string, never>;
    answer: ShownPrograms;
  };
  detour: {
    keywords: Record<string, never>;
    answer: Detour;
  };
  "detour-back": {
    keywords: Record<string, never>;
    answer: null;
  };
  "trace.summary": {
    keywords: { target?: string | null };
    answer: Summary;
  };
  "trace.findings": {
    keywords: Record<string, never>;
    answer: Finding[];
  };
  "trace.profile": {
    keywords: { target?: string | null };
    answer: TimeProfile;
  };
  "trace.steps": {
    keywords: Record<string, never>;
    answer: Steps;
  };
  "trace.simulate": {
    keywords: { full?: boolean };
    answer: ProgramSimulation;
  };
  "trace.decisions": {
    keywords: Record<string, never>;
    answer: CompilerChoice[];
  };
  "trace.unfused": {
    keywords: Record<string, never>;
    answer: UnfusedEdge[];
  };
  "trace.launches": {
    keywords: Record<string, never>;
    answer: KernelLaunch[];
  };
  "trace.passes": {
    keywords: { kernel?: string | null; target?: string | null; unchanged?: boolean };
    answer: PassSummary[];
  };
  "trace.history": {
    keywords: { name: string };
    answer: HistoryEntry[];
  };
  "trace.remarks": {
    keywords: { kernel?: string | null; target?: string | null };
    answer: KernelRemark[];
  };
  "trace.find": {
    keywords: { query?: string; stage?: string };
    answer: FoundOp[];
  };
  "trace.neighbours": {
    keywords: { name: string; radius?: number; stage?: string };
    answer: FoundOp[];
  };
  "trace.memory": {
    keywords: { target?: string | null; sizes?: Record<string, number> | null };
    answer: MemoryUse;
  };
  "trace.sharding": {
    keywords: { name: string; stage?: string | null; element?: number };
    answer: OpSharding;
  };
  "trace.collectives": {
    keywords: { link_speed?: number | null };
    answer: Collective[];
  };
  "trace.reads": {
    keywords: { name: string; index?: number | number[]; result?: number };
    answer: Reads;
  };
  "trace.value": {
    keywords: { name: string; stage?: string | null; iteration?: number; device?: number };
    answer: OpValue;
  };
  "trace.first_nan": {
    keywords: Record<string, never>;
    answer: FirstNan;
  };
  "trace.errors": {
    keywords: Record<string, never>;
    answer: Errors;
  };
  "trace.first_departure": {
    keywords: { target?: string | null; exact?: boolean; save?: string | null };
    answer: FirstDeparture;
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

export type AccessKind = "read" | "write" | "atomic" | "shared memory";

export type ActivityKind = "compute" | "communication" | "copy" | "control";

/** explorer/view/documents.py */
export interface Answered {
  answer: unknown;
  lineages: LineageInfo[];
}

/** explorer/answers/values/departure/trials.py */
export interface ArrayDifference {
  output: number;
  count: number;
  size: number;
  element: number[];
  nearer: "target" | "reference" | "neither";
  got?: string;
  reference?: string;
  f64?: string;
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

/** explorer/answers/sharding.py */
export interface ArrayPart {
  start: number[];
  stop: number[];
  devices: number[];
}

export type ArrayRole = "weights" | "activations" | "gradients";

export type Basis = "written" | "propagated" | "inferred";

/** explorer/view/stored.py */
export interface Bundle {
  "application/vnd.hlo-explorer+json": Stored;
  "text/html": string;
}

export type Cause = "rounding" | "drift" | "magnifying";

export type Change = "slower" | "faster" | "within the noise" | "same code" | "unknown";

/** explorer/answers/communication/results.py */
export interface Collective {
  kind: string;
  name: string;
  axes: string[] | null;
  group_size: number | null;
  bytes: number | null;
  count: number | null;
  inserted: boolean | null;
  cause: CollectiveCause | null;
  source: string | null;
  seconds: number | null;
  is_estimated: boolean;
  exposed: number | null;
  total_bytes: number | null;
  total_seconds: number | null;
  sends: string;
  parts: CollectivePart[];
  kernels: string[];
  notes: string[];
}

/** explorer/answers/communication/results.py */
export interface CollectiveCause {
  kind: "reshard" | "sum" | "neighbours";
  op: string;
  opcode: string;
  shardings: string[];
  summary: string;
}

/** explorer/answers/communication/results.py */
export interface CollectivePart {
  shape: string;
  bytes: number | null;
  role: ArrayRole | null;
  argument: string | null;
  inserted: boolean | null;
  cause: CollectiveCause | null;
  source: string | null;
}

/** explorer/answers/compare/kernel_times.py */
export interface ComparedKernelTimes {
  groups: KernelDifference[];
  kernels: TimeDifference | null;
  outside: TimeDifference | null;
  call: TimeDifference | null;
  summary: string;
  notes: string[];
  by_line?: Record<string, PlaceDifference>;
  by_scope?: Record<string, PlaceDifference>;
  by_place?: string;
}

/** explorer/answers/decisions.py */
export interface CompilerChoice {
  topic: string;
  instruction: string;
  origins: string[];
  target: string | null;
  choice: string;
  reason: string;
}

/** explorer/jupyter/editor.py */
export type Completion = [
  text: string,
  kind: string,
  help: string,
];

/** explorer/view/tabs/summary.py */
export type CountedLine = [
  line: string,
  flops: number,
  bytes: number | null,
  is_partial: boolean,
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

/** explorer/answers/values/departure/first_departure.py */
export interface DepartingOp {
  name: string;
  computation: string;
  source: string;
  output: number;
  count: number;
  size: number;
  element: number[];
  nearer: "target" | "reference" | "neither";
  got?: string;
  reference?: string;
  f64?: string;
  text: string;
  arrays?: unknown[];
  opcode: string;
  kernel: string | null;
  where: string;
  code?: string;
  device?: number;
}

/** explorer/view/detour.py */
export interface Detour {
  isOtherCompiler: boolean;
  changes: string[] | null;
  hasLeftComparison: boolean;
}

/** explorer/answers/steps/split.py */
export interface DeviceStep {
  device: string;
  start: number;
  seconds: number;
  compute: number;
  communication: number;
  copies: number;
  idle: number;
  hidden: number;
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

/** explorer/view/tabs/what_if.py */
export interface EditFault {
  fault: string;
  line: number | null;
}

/** explorer/view/tabs/what_if.py */
export interface EditOutcome {
  agrees: boolean | null;
  summary: string;
  without_elements: string;
  sameBits: boolean;
  rows: string[][];
  method: string;
}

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

/** explorer/answers/values/errors.py */
export interface Errors {
  result: number;
  ops: OpError[];
  notes: string[];
  made_up: string;
}

/** explorer/view/tabs/timeline.py */
export interface EventColumns {
  start: PackedColumn;
  duration: PackedColumn;
  activity: PackedColumn;
}

/** explorer/jupyter/messages.py */
export interface ExploreMessage {
  action: "explore";
  name: string;
  text?: string;
}

/** explorer/answers/findings/results.py */
export interface Finding {
  kind: string;
  source: string | null;
  summary: string;
  evidence: string[];
  saving: Saving;
  remedy: string;
  what_if: Record<string, unknown> | null;
  count: number;
}

/** explorer/answers/values/departure/first_departure.py */
export interface FirstDeparture {
  target: string;
  exact: boolean;
  made_up: string;
  result: ArrayDifference | null;
  departure: DepartingOp | Reproducer | null;
  verdict: Kind;
  agrees?: boolean | null;
  summary: string;
  notes: string[];
}

/** explorer/answers/values/first_nan.py */
export interface FirstNan {
  nan: NonFiniteOp | null;
  inf: NonFiniteOp | null;
  arguments: NonFiniteOp[];
  result: Record<NonFinite, NonFiniteCount>;
  made_up: string;
  notes?: string[];
}

/** explorer/answers/search.py */
export interface FoundOp {
  name: string;
  op: string;
  shape: string;
  computation: string;
  scope: string;
  source: string;
  operands: string[];
  flops: number | string | null;
  bytes: number | string | null;
  sentence: string;
  distance: number;
  sources: string[];
  runs: number | null;
  devices?: number | null;
  is_shard?: boolean | null;
}

/** explorer/answers/findings/trial.py */
export type Gain = [
  cost: string,
  before: string,
  after: string,
  saved: string,
  basis: string,
  claimed: string,
];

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

/** explorer/answers/values/statistics.py */
export type HeatCell = [
  element: string,
  row: number,
  column: number,
  number: string,
];

/** explorer/view/heat.py */
export interface HeatCounts {
  lines: Record<number, CounterFigures>;
  ops: Record<number, CounterFigures>;
  blocks: Record<string, [number, number]>;
  total: CounterFigures;
  whyNot?: Record<string, string>;
}

/** explorer/view/heat.py */
export interface HeatFault {
  message: string;
  line: number | null;
}

/** explorer/answers/values/statistics.py */
export interface HeatMap {
  dims: number[];
  axes: number[];
  at: number[];
  block: [number, number];
  cells: HeatCell[][];
}

/** explorer/view/heat.py */
export interface HeatVerdict {
  agrees: boolean | null;
  summary: string;
}

/** explorer/jupyter/editor.py */
export type Help = [
  start: number,
  end: number,
  title: string,
  text: string,
];

/** explorer/answers/values/statistics.py */
export interface Histogram {
  from: number[];
  counts: number[];
}

/** explorer/answers/passes/history.py */
export interface HistoryEntry {
  stage: string;
  rule: string;
  action: "made" | "replaced" | "removed" | "fused";
  old: string[];
  new: string[];
}

/** explorer/view/tabs/passes.py */
export interface HloTimeline {
  steps: TimelineStep[];
  llvmTargets: string[];
  historyWaits: boolean;
}

export type Home = "argument" | "constant" | "result" | "temporary";

/** explorer/answers/compare/kernel_times.py */
export interface KernelDifference {
  a: number;
  b: number;
  difference: number;
  change: Change;
  kernels_a: string[];
  kernels_b: string[];
  source: string | null;
  group: number | null;
}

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

/** explorer/answers/launches.py */
export interface KernelLaunch {
  target: string;
  kernel: string;
  function: string;
  lanes: number | null;
  tasks: number | string | null;
  threads: number | null;
  reason: string;
}

/** explorer/answers/running/profile.py */
export interface KernelProfile {
  name: string;
  seconds: number | null;
  total_seconds?: number;
  launches: number | null;
  flops: number | null;
  bytes: number | null;
  share_of_peak: number | null;
  bound: "compute" | "memory" | "communication" | null;
  note?: string;
  source?: string | null;
  arithmetic?: string;
}

/** explorer/answers/passes/remarks.py */
export interface KernelRemark {
  kernel: string;
  pass: string;
  message: string;
  origins: string[];
}

/** explorer/jupyter/messages.py */
export interface KernelReply {
  id: string;
  error?: string;
}

/** explorer/record/record.py */
export interface KernelResources {
  kernel: string;
  function: string;
  threads: number | null;
  registers: number;
  shared: number | null;
  stack: number;
  spill_stores: number;
  spill_loads: number;
  occupancy: number | null;
  limited_by: string;
}

export type Kind = "agrees" | "noise" | "departs" | "unchecked";

/** explorer/answers/running/kinds.py */
export interface KindTimes {
  seconds: number;
  share: number;
  kernels: string[];
}

export type Language = "llvm" | "ptx";

/** explorer/answers/running/last_run.py */
export interface LastRun {
  target: string;
  median: number | null;
  seconds: number[];
  method: string;
  verdict: Kind;
  agrees: boolean | null;
  words: string;
  made_up: string;
  on_other_arguments: boolean;
  result: string;
  gpu: StoredGpuRun | null;
}

/** explorer/record/record.py */
export interface LaunchSize {
  kernel: string;
  function: string;
  lanes: number | null;
  tasks: number | string | null;
  threads: number | null;
  reason: string;
}

/** explorer/answers/memory.py */
export interface Lifetime {
  name: string;
  opcode: string;
  shape: string;
  bytes: number;
  role: Home;
  first: number;
  last: number;
  line: string | null;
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
  extent?: string;
  lines?: string[];
  source?: string;
  says?: string;
}

/** explorer/record/programs.py */
export interface ListedProgram {
  name: string;
  module: string | number;
  compile_seconds: number | null;
  total_seconds: number | null;
  runs: number | null;
  recompiled: string | null;
  source: string | null;
  kind: ProgramKind;
  hlo_bytes: number | null;
  note: string | null;
  devices?: number;
}

/** explorer/view/stored.py */
export interface LiveOutput {
  build: string;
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

/** explorer/record/stores.py */
export interface LoopCounter {
  name: string;
  kind: string;
  value: Term;
  extent: Term;
}

/** explorer/answers/running/profile.py */
export interface MachinePeak {
  bandwidth: number;
  flops: number | null;
  copies: number[][];
  measured: boolean;
  disturbed?: boolean;
  products?: Record<string, number>;
  origin?: string;
  shared_by?: number;
}

/** explorer/view/measured.py */
export interface Measured {
  total: Duration;
  ops: Record<number, Duration>;
  lines: Record<number, Duration>;
  inCalls?: Record<number, Duration>;
  notes: string[];
  recorded?: string;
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

/** explorer/answers/memory.py */
export interface MemoryUse {
  peak: number;
  peak_step: number;
  at_peak: Lifetime[];
  by_op: Record<string, number>;
  by_line: Record<string, number>;
  by_scope: Record<string, number>;
  buffers: Lifetime[];
  steps: string[];
  in_use: number[];
  reserved: number | null;
  is_estimated: boolean;
  notes: string[];
  devices?: number | null;
}

/** explorer/answers/meshes/results.py */
export interface MeshPoint {
  mesh: Record<string, number>;
  devices: number;
  peak: number | null;
  communication: number | null;
  flops: number | string | null;
  is_best: boolean;
  error: string | null;
}

export type Message = RunMessage | SimulateMessage | SelectMessage | ReadMessage | OpenMessage | ExploreMessage | ResendMessage;

export type NonFinite = "nan" | "inf";

/** explorer/answers/values/non_finite.py */
export interface NonFiniteCount {
  count: number;
  origin: NonFiniteOp | null;
}

/** explorer/answers/values/non_finite.py */
export interface NonFiniteOp {
  name: string;
  computation: string;
  source: string;
  how: Provenance;
  kind: NonFinite;
  order: number;
  opcode: string;
  shape: string;
  where: string;
  iteration: number;
  cause?: string;
  element: number[];
  count: number;
  value?: string;
  operands?: OperandRead[];
  code?: string;
  device?: number;
}

/** explorer/view/tabs/passes.py */
export type NumberedOp = [
  name: string,
  opcode: string,
  lineage: number,
];

/** explorer/answers/values/errors.py */
export interface OpError {
  name: string;
  computation: string;
  source: string;
  opcode: string;
  shape: string;
  lost: number;
  cause: Cause | "";
  steps: number;
  own: number;
  inherited: number;
  accumulated: number;
  iteration: number;
  iterations: number;
  device?: number | null;
}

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

/** explorer/answers/sharding.py */
export interface OpSharding {
  name: string;
  stage: string;
  spec: string | null;
  mesh: Record<string, number> | null;
  global_shape: string | null;
  local_shape: string | null;
  tiles: number[] | null;
  axes: string[][] | null;
  manual: string[] | null;
  basis: Basis | null;
  parts: ArrayPart[] | null;
  note: string;
}

/** explorer/answers/values/value.py */
export interface OpValue {
  name: string;
  stage: string;
  source: string;
  where: string;
  iteration: number;
  iterations: number;
  device: number | null;
  devices: number;
  array: unknown;
  statistics: Statistics[];
  made_up: string;
  notes: string[];
}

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

/** explorer/answers/values/non_finite.py */
export interface OperandOrigin {
  name: string;
  computation: string;
  source: string;
  how: Provenance;
}

/** explorer/answers/values/non_finite.py */
export interface OperandRead {
  name: string;
  element: (number | null)[];
  value: string;
  origin: OperandOrigin | null;
}

/** explorer/view/tabs/what_if.py */
export interface OptionSwitch {
  option: string;
  label: string;
  help: string;
  values: Setting[];
  applies_to: string;
  unit: string;
  value: Setting;
}

/** explorer/view/overview.py */
export interface Overview {
  name: string;
  compiler: string;
  reasonsWait: boolean;
  isFirstLook: boolean;
  canSwitch: boolean;
  cannotRun: string;
  lacksHlo?: string;
  canSimulate?: boolean;
  hasTimeline?: boolean;
  extent?: string;
  hasCollectives?: boolean;
  tab: string | null;
  programs?: number;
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

/** explorer/record/saved/columns.py */
export interface PackedColumn {
  unit: number;
  width: number;
  is_differences: boolean;
  data: string;
}

/** explorer/view/tabs/passes.py */
export interface PackedDiffs {
  lines: [string, number | null, string | null][];
  diffs: Record<number, DiffRun[]>;
}

/** explorer/view/tabs/timeline.py */
export interface PackedSteps {
  names: string[];
  typical: number | null;
  firstRow: PackedColumn;
  isWhole: PackedColumn;
  slowestRow: PackedColumn;
  lag: PackedColumn;
  rows: Record<string, PackedColumn>;
}

/** explorer/view/tabs/passes.py */
export type PassChange = [
  stage: number,
  action: "made" | "replaced" | "removed" | "fused",
  rule: string,
  old: NumberedOp[],
  made: NumberedOp[],
];

/** explorer/answers/passes/timeline.py */
export interface PassSummary {
  name: string;
  stage: string | null;
  seconds: number | null;
  instructions: number | null;
  growth: number | null;
}

/** explorer/view/tabs/what_if.py */
export interface PassSwitch {
  name: string;
  isOn: boolean;
  needed: string;
}

/** explorer/answers/attribution/times.py */
export interface PhaseTimes {
  seconds: number;
  forward: number | null;
  backward: number | null;
  recomputed: number | null;
  other: number | null;
}

/** explorer/answers/compare/kernel_times.py */
export interface PlaceDifference {
  a: number;
  b: number;
  difference: number;
  change: Change;
  was: string | null;
}

/** explorer/answers/running/last_run.py */
export interface PrivateParts {
  arrays: string;
  verdict: string;
  failure: string;
}

export type ProgramKind = "function" | "eager" | "autotuner";

/** explorer/answers/running/counters.py */
export interface ProgramSimulation {
  agrees: boolean | null;
  verdict: Kind;
  summary: string;
  without_elements: string;
  kernels: SimulatedKernel[];
  accesses: WastefulAccess[];
  made_up: string;
  notes: string[];
}

export type Provenance = "made" | "argument" | "constant";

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

/** explorer/answers/elements/reads.py */
export interface Reads {
  formulas: string[];
  elements: Record<string, number[][]>;
  padding: number;
  kernel: string | null;
  computed_by: Record<string, Record<string, number> | string>;
  notes: string[];
}

/** explorer/view/runs.py */
export interface RecordedRuns {
  median: number | null;
  seconds: number[];
  where: string;
}

/** explorer/answers/steps/split.py */
export interface RecordedStep {
  name: string;
  is_whole: boolean;
  start: number;
  seconds: number;
  compute: number;
  communication: number;
  copies: number;
  idle: number;
  slowest: string;
  lag: number;
  devices: DeviceStep[];
}

/** explorer/view/report.py */
export interface ReportEntry {
  data?: string;
  error?: string;
}

/** explorer/answers/values/departure/first_departure.py */
export interface Reproducer {
  text: string;
  arrays?: unknown[];
}

/** explorer/jupyter/messages.py */
export interface ResendMessage {
  action: "resend";
}

/** explorer/view/tabs/timeline.py */
export interface RunColumns {
  count: number;
  device: PackedColumn;
  program: PackedColumn;
  start: PackedColumn;
  duration: PackedColumn;
}

/** explorer/record/measurements.py */
export interface RunFailure {
  target: string;
  message: string;
  was_interrupted: boolean;
  needs_gpu: boolean;
}

/** explorer/jupyter/messages.py */
export interface RunMessage {
  action: "run";
  target?: string;
  cold?: boolean;
}

/** explorer/view/runs.py */
export interface RunPlace {
  target: string;
  canBeCold: boolean;
  isPassedOver: boolean;
}

export type RunStep = "measuring" | "checking";

/** explorer/jupyter/messages.py */
export interface RunnerState {
  run: ShownRun;
  progress: [string, number | null] | null;
  simulated: number;
  measured: number;
  opened: number;
  selected: Selected;
  first?: string[];
}

/** explorer/answers/findings/results.py */
export interface Saving {
  seconds: number | null;
  bytes: number | null;
  compile_seconds: number | null;
  share: number;
  share_of: string;
  is_estimated: boolean;
}

/** explorer/jupyter/messages.py */
export interface SelectMessage {
  action: "select";
  selected: Selected;
  opened: number;
}

/** explorer/jupyter/messages.py */
export interface Selected {
  name: string | null;
  change: string;
}

/** explorer/jupyter/messages.py */
export interface SentAhead {
  ahead: string;
  state?: RunnerState;
}

/** explorer/answers/communication/totals.py */
export type SentBy = [
  name: string,
  bytes: number,
  is_partial: boolean,
];

export type Setting = boolean | number | string | null;

/** explorer/view/tabs/timeline.py */
export type ShownActivity = [
  program: number | null,
  op: string,
  kernel: string,
  kind: ActivityKind,
  lineage: number | null,
  scope: string,
  source: string,
  text: string,
];

/** explorer/view/tabs/communication.py */
export interface ShownCollective {
  name: string;
  kind: string;
  axes: string[] | null;
  along: string;
  groupSize: number | null;
  bytes: number | null;
  count: number | null;
  inserted: boolean | null;
  sends: string;
  why: string;
  source: string | null;
  seconds: number | null;
  totalSeconds: number | null;
  isEstimated: boolean;
  exposed: number | null;
  notes: string[];
  ops: number[];
  neededBy: number[];
}

/** explorer/view/tabs/communication.py */
export interface ShownCommunication {
  rows: ShownCollective[];
  total: number | null;
  whyNoTotal: string;
  devices: number;
  mesh: string;
  byAxis: SentBy[];
  byKind: SentBy[];
  linkSpeed: number;
  notes: string[];
  lines: Record<string, number[]>;
}

/** explorer/view/tabs/changes.py */
export interface ShownComparison {
  sides: ShownSide[];
  groups: ShownGroup[];
  ranking?: number[];
  stages: [string, StageKind][];
  results: ShownVerdict | null;
  times: string | null;
  canSimulate?: boolean;
  counters?: ShownCounters | null;
  kernelTimes?: ComparedKernelTimes | null;
  isRecorded?: boolean;
  extents?: string;
  sent?: string[];
  ops?: Record<string, number[]>;
}

/** explorer/view/tabs/changes.py */
export interface ShownCounters {
  summary: string;
  titles: string[];
  sides: string[][];
  groups: string[][][];
  notes: string[];
}

/** explorer/view/tabs/timeline.py */
export type ShownDevice = [
  title: string,
  host: string,
  name: string,
  model: string,
];

/** explorer/view/tabs/findings.py */
export interface ShownFinding {
  kind: string;
  source: string | null;
  summary: string;
  remedy: string;
  saving: string;
  count: number;
  evidence: [string, number][];
  canTry: boolean;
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

/** explorer/view/tabs/timeline.py */
export type ShownLane = [
  device: number,
  name: string,
  events: number,
];

/** explorer/view/tabs/mesh.py */
export interface ShownMesh {
  axes: [string, number][];
  notes: string[];
  points: MeshPoint[];
  sweepNotes: string[];
}

/** explorer/view/tabs/memory.py */
export interface ShownPeak {
  bytes: number;
  isEstimated: boolean;
  isPerDevice: boolean;
}

/** explorer/view/tabs/timing.py */
export interface ShownProfile {
  profile: TimeProfile | null;
  links: SplitLinks | null;
  gap?: string;
  leadsWithKinds?: boolean;
}

/** explorer/view/tabs/timeline.py */
export type ShownProgram = [
  name: string,
  id: string,
];

/** explorer/view/tabs/programs.py */
export interface ShownPrograms {
  headline: string;
  functions: ListedProgram[][];
  minor: ListedProgram[];
  aboutMinor: string;
}

/** explorer/view/tabs/findings.py */
export interface ShownRemedy {
  kind: string;
  remedy: string;
  gains: Gain[];
  note: string;
}

/** explorer/view/tabs/findings.py */
export interface ShownReview {
  findings: ShownFinding[];
  verdict: string;
  notes: string[];
  ops: Record<string, number[]>;
}

/** explorer/view/runs.py */
export interface ShownRun {
  last: LastRun | null;
  madeUp: string;
  failure: RunFailure | null;
  doing: RunStep | null;
  places: RunPlace[];
  recorded?: RecordedRuns;
}

/** explorer/view/shardings.py */
export interface ShownSharding {
  spec: string;
  globalShape: string | null;
  localShape: string;
  isLocal: boolean;
  titles: string[];
  rows: string[][];
  notes: string;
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

/** explorer/view/tabs/timeline.py */
export interface ShownSteps {
  typical: RecordedStep | null;
  events: number;
  negligible: number;
  notes: string[];
}

/** explorer/view/tabs/summary.py */
export interface ShownSummary {
  kernels: number | null;
  work: string | null;
  traffic: string | null;
  sent?: string;
  peak: number | null;
  isPeakEstimated: boolean;
  devices: number;
  unknown: Record<string, string>;
  notes: string[];
  hasPython: boolean;
  counts: CountedLine[];
  timedOn: string | null;
  recorded?: string | null;
  recompiled?: string | null;
  times: [string, PhaseTimes][];
  memory: [string, number][];
  ops: Record<string, number[]>;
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

/** explorer/view/tabs/timeline.py */
export interface ShownTimeline {
  program: number;
  programs: ShownProgram[];
  devices: ShownDevice[];
  lanes: ShownLane[];
  activities: ShownActivity[];
  events: EventColumns;
  runs: RunColumns;
  steps: PackedSteps;
}

/** explorer/view/tabs/timing.py */
export interface ShownTiming {
  profile: TimeProfile | null;
  links?: SplitLinks | null;
  gap?: string;
  leadsWithKinds?: boolean;
  sweep: StoredSweep | null;
  here?: ShownProfile;
}

/** explorer/view/tabs/changes.py */
export interface ShownVerdict {
  verdict?: Kind;
  agrees: boolean | null;
  summary: string;
  without_elements?: string;
}

/** explorer/jupyter/messages.py */
export interface SimulateMessage {
  action: "simulate";
}

/** explorer/answers/running/counters.py */
export interface SimulatedKernel {
  name: string;
  source: string | null;
  simulated: boolean;
  why_not: string | null;
  sampled: boolean;
  sectors: number | null;
  sector_efficiency: number | null;
  bank_conflicts: number | null;
  divergent: number | null;
  executions: number | null;
}

/** explorer/view/heat.py */
export interface SimulatorHeat {
  stages: number[];
  notes: string[];
  counts?: HeatCounts;
  fault?: HeatFault;
  verdict?: HeatVerdict;
}

/** explorer/view/text.py */
export interface SourceLine {
  place: string;
  number: number;
  members: number[];
  own: number[];
  shared?: number[];
}

/** explorer/view/tabs/timing.py */
export interface SplitLinks {
  hasPython: boolean;
  lines: Record<string, number[]>;
  scopes: Record<string, number[]>;
  steps?: Record<string, number>;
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
  other_names?: Record<string, string>;
  extent?: string;
  collectives?: Record<number, string>;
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
  step?: string;
}

export type StageKind = "python" | "hlo" | "buffers" | "loops" | "mlir" | "llvm" | "asm" | "ptx" | "sass";

/** explorer/view/shardings.py */
export interface StageShardings {
  kinds: (ShownSharding | string)[];
  ops: Record<number, number>;
}

/** explorer/view/text.py */
export interface StageText {
  lines: TextLine[];
  lineages: LineageInfo[];
}

/** explorer/jupyter/messages.py */
export interface Started {
  started: string;
}

/** explorer/jupyter/messages.py */
export interface StateChange {
  state: RunnerState;
}

/** explorer/answers/values/statistics.py */
export interface Statistics {
  shape: string;
  size: number;
  nans: number;
  infs: number;
  zeros: number;
  min: number | null;
  max: number | null;
  mean: number | null;
  std: number | null;
  histogram: Histogram | null;
}

/** explorer/answers/steps/split.py */
export interface Steps {
  typical: RecordedStep | null;
  steps: RecordedStep[];
  are_marked: boolean;
  notes: string[];
}

/** explorer/record/stores.py */
export interface StoreSite {
  counters: LoopCounter[];
  offset: Term;
  conditions: Term[];
}

/** explorer/view/stored.py */
export interface Stored {
  about?: About;
  documents?: string;
  missing?: string;
  version: number;
  name: string;
  live?: LiveOutput;
  other?: StoredOther;
}

/** explorer/jupyter/messages.py */
export interface StoredChange {
  number: number;
  same: number;
  rest: string;
}

/** explorer/record/measurements.py */
export interface StoredGpuKernel {
  name: string;
  launches: number;
  seconds: number;
  bandwidth: number | null;
  on_cpu?: number;
}

/** explorer/record/measurements.py */
export interface StoredGpuRun {
  upload: number;
  download: number;
  peak_bandwidth: number | null;
  kernels: StoredGpuKernel[];
  on_cpu?: number;
  why_no_cpu?: string;
}

/** explorer/view/stored.py */
export interface StoredOther {
  about?: About;
  documents?: string;
  missing?: string;
  title: string;
}

/** explorer/record/measurements.py */
export interface StoredSweep {
  variable: string;
  target: string;
  machine: string;
  made_up: boolean;
  points: SweepPoint[];
  shown?: number | null;
}

/** explorer/answers/summary.py */
export interface Summary {
  kernels: number | null;
  flops: number | string | null;
  bytes: number | string | null;
  peak: number | null;
  is_peak_estimated: boolean;
  communication: number | null;
  devices: number;
  seconds: number | null;
  target: string | null;
  verdict: Kind | null;
  agrees: boolean | null;
  unknown: Record<string, string>;
  notes: string[];
  recorded: string | null;
  recompiled: string | null;
}

/** explorer/record/measurements.py */
export interface SweepPoint {
  value: number;
  median?: number;
  low?: number;
  high?: number;
  runs?: number;
  error?: string;
}

/** explorer/view/tabs/what_if.py */
export interface TargetMenu {
  label: string;
  values: (string | null)[];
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

/** explorer/answers/compare/kernel_times.py */
export interface TimeDifference {
  a: number;
  b: number;
  difference: number;
  change: Change;
}

/** explorer/answers/running/profile.py */
export interface TimeProfile {
  target: string;
  machine: string;
  median: number | null;
  seconds: number[];
  kernels: KernelProfile[];
  peak: MachinePeak | null;
  method: string;
  notes: string[];
  by_line?: Record<string, PhaseTimes>;
  by_scope?: Record<string, PhaseTimes>;
  by_phase?: PhaseTimes;
  devices?: number;
  recorded?: string | null;
  by_kind?: Record<string, KindTimes>;
}

/** explorer/view/tabs/passes.py */
export interface TimelineStep {
  name: string;
  unit: string;
  result: number | null;
  took: Duration | null;
  instructions: number | null;
  growth: number | null;
}

export type Topic = "nan" | "errors" | "departure";

/** explorer/answers/unfused.py */
export interface UnfusedEdge {
  producer: string;
  consumer: string;
  bytes: number;
  count: number | null;
  assumed_sizes: number[];
  reason: string;
  xla_reason: string | null;
  devices?: number | null;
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
  times?: number;
}

/** explorer/view/tabs/values.py */
export interface ValueSlice {
  name: string;
  stage: string;
  source: string;
  where: string;
  iteration: number;
  iterations: number;
  device: number | null;
  devices: number;
  parts: string[];
  isComplex: boolean;
  statistics: Statistics;
  map: HeatMap | null;
}

/** explorer/view/tabs/values.py */
export interface ValuesFound {
  nan?: FirstNan;
  errors?: Errors;
  departure?: FirstDeparture;
}

/** explorer/view/tabs/values.py */
export interface ValuesFoundSoFar {
  nan?: FirstNan;
  errors?: Errors;
  departure?: FirstDeparture;
  isQuick: boolean;
  madeUp: string;
}

/** explorer/answers/running/accesses.py */
export interface WastefulAccess {
  kernel: string;
  kind: AccessKind;
  array: string | null;
  op: string | null;
  source: string | null;
  line: number | null;
  ptx: string;
  sector_efficiency: number | null;
  wasted_sectors: number;
  bank_conflicts: number;
}

/** explorer/view/tabs/what_if.py */
export interface WhatIfControls {
  switches: OptionSwitch[];
  passOption: string;
  passes: PassSwitch[];
  targets: string[];
  menus: TargetMenu[];
  gpuAtHand: string | null;
  effect: string | null;
  flags: string;
}

/** explorer/view/tabs/what_if.py */
export interface WhatIfEditing {
  forms: [string, Language][];
  whyNot: string;
  home: string;
  compilation: string;
}
