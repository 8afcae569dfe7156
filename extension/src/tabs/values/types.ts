// What explorer/view/tabs/values_tab.py answers. Elements of arrays are text, and absent where they were not kept.

export interface Named {
  name: string;
  lineage: number;
  source: string;
}

export interface Origin extends Named {
  how: "made" | "argument" | "constant";
}

export interface Finding extends Origin {
  kind: "nan" | "inf";
  order: number;
  opcode: string;
  shape: string;
  where: string;
  iteration: number;
  cause?: string;
  element: number[];
  count: number;
  value?: string;
  operands?: { name: string; element: (number | null)[]; value: string; origin: Origin | null }[];
}

export interface Hunt {
  nan: Finding | null;
  inf: Finding | null;
  arguments: Finding[];
  notes?: string[];
  result: Record<Finding["kind"], { count: number; origin: Finding | null }>;
}

export interface OpError extends Named {
  opcode: string;
  shape: string;
  lost: number;
  cause: "" | "rounding" | "drift" | "magnifying";
  steps: number;
  own: number;
  inherited: number;
  accumulated: number;
}

export interface Errors {
  result: number;
  ops: OpError[];
  notes: string[];
}

export interface Difference {
  output: number;
  count: number;
  size: number;
  element: number[];
  got?: string;
  reference?: string;
  f64?: string;
}

export interface Verdict {
  target: string;
  exact: boolean;
  verdict: "agrees" | "noise" | "departs" | "unchecked";
  summary: string;
  notes: string[];
  result: Difference | null;
  /** Only the text, where no part of the module departs. */
  departure: (({ name?: undefined } | (Named & Difference & { opcode: string })) & { text: string }) | null;
}

export interface Findings {
  nan?: Hunt;
  errors?: Errors;
  departure?: Verdict;
  isQuick: boolean;
  madeUp: string;
}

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
  histogram: { from: number[]; counts: number[] } | null;
}

export interface Plane {
  dims: number[];
  axes: number[];
  at: number[];
  block: [rows: number, columns: number];
  cells: [element: string, row: number, column: number, number: string][][];
}

export interface Value {
  name: string;
  stage: string;
  source: string;
  where: string;
  iteration: number;
  iterations: number;
  parts: string[];
  isComplex: boolean;
  statistics: Statistics;
  map: Plane | null;
}

/** Which look at a value. What is left out has Python's default. */
export interface Look {
  stage?: string;
  iteration?: number;
  part?: number;
  axes?: number[];
  at?: number[];
  zoomed?: boolean;
}
