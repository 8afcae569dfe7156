// The answer to "timing" (explorer/answers/profile.py and sweep.py), and its figures as a person reads them.

export interface KernelTime {
  name: string;
  /** Like the counts, of all its launches in one call. */
  seconds: number;
  launches: number | null;
  flops: number | null;
  bytes: number | null;
  share_of_peak: number | null;
  bound: "memory" | "compute" | null;
}

export interface Peak {
  flops: number | null;
  /** Of memory, past all caches. */
  bandwidth: number;
  copies: [traffic: number, bandwidth: number][];
  measured: boolean;
  /** Other work took the cores for much of its measurement. */
  disturbed?: boolean;
}

export interface Profile {
  target: string;
  machine: string;
  median: number;
  seconds: number[];
  kernels: KernelTime[];
  peak: Peak | null;
  method: string;
  notes: string[];
}

export interface Timed {
  value: number;
  median: number;
  /** The quartiles. */
  low: number;
  high: number;
  runs: number;
}

export interface Sweep {
  variable: string;
  target: string;
  machine: string;
  made_up: boolean;
  /** The value at which the rest of the view was made. */
  shown: number | null;
  points: (Timed | { value: number; error: string })[];
}

export interface Timing {
  profile: Profile | null;
  sweep: Sweep | null;
}
