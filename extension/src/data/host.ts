// What the viewer needs from the page that it is in.
import type { About, Documents, RunMessage, RunnerState, SelectMessage } from "./generated";
import type { Handover } from "./state";

export type Progress = RunnerState["progress"];

export interface Runner {
  /** Resolves once the run has ended, well or not. */
  run(wish: Omit<RunMessage, "action">): Promise<unknown>;
  simulate(): void;
  /** Asks for another module of a dump or, with none, for the other compiler. Rejects with a message for the user. */
  open(module?: string): Promise<unknown>;
  /** Tells the kernel what the user has selected. An older extension lacks it. */
  select?(change: Omit<SelectMessage, "action">): void;
  watch(listener: (state: RunnerState) => void, until: AbortSignal): void;
  /** Tells whether a request waits for a kernel that is busy with something else. An older extension lacks it. */
  watchWaiting?(listener: (isWaiting: boolean) => void, until: AbortSignal): void;
}

/** Where the viewer lives: a notebook with a kernel behind it, or a report. */
export interface Host {
  /** Rejects with a message for the user where the document cannot be made. */
  read(key: string): Promise<string>;
  /** Tells one build of our scripts from another, since two kernels may run different versions. */
  build: string;
  /** The viewer has the whole window to itself. */
  fillsPage: boolean;
  runner?: Runner;
  offersReport: boolean;
}

export async function readDocument<K extends keyof Documents>(host: Host, key: K): Promise<Documents[K]> {
  return JSON.parse(await host.read(key));
}

/** Calls the listener whenever the kernel has new times for the compilation that is shown. */
export function whenMeasured(host: Host, until: AbortSignal, listener: () => void): void {
  let seen: { measured: number; opened: number } | undefined;
  host.runner?.watch(({ measured, opened }) => {
    seen ??= { measured, opened };
    if (opened !== seen.opened || measured === seen.measured) return;
    seen.measured = measured;
    listener();
  }, until);
}

export interface Action {
  label: string;
  title: string;
  run(): void;
  /** It is also offered beside each problem of the module. */
  mendsProblems?: boolean;
}

/** What a host adds to the viewer, beyond its documents. */
export interface Setting {
  /** Of a view that has left its kernel. */
  about?: About;
  /** The licences of the libraries in our scripts. */
  notices?(): Promise<string>;
  /** Shows Run disabled, with this as the reason. */
  whyNoRun?: string;
  actions?: Action[];
  /** A stored view that is not its cell's own: what it is, and the way to that one. */
  detour?: { label: string; back(): void };
  /** The page's URL follows the view, and the view the URL. */
  ownsAddress?: boolean;
  /** The view starts as the last one that had this was left. */
  handover?: Handover;
}
