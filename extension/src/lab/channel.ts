// A comm to one view in a kernel. The other end is explorer/jupyter/channel.py.

import type { Kernel, KernelMessage } from "@jupyterlab/services";
import type { Envelope, KernelReply, Message, RunnerState, SentAhead, StateChange } from "../data/generated";
import type { Host } from "../data/host";
import { checkSize, unzip } from "../data/transport";
import { BUILD, ownFile } from "./scripts";

/** By view, the documents that the kernel sent ahead of its output. */
const sentAhead = new Map<string, Promise<Record<string, string>>>();

/** They come by the comm of a widget, so that the notebook does not store them. */
export function overhear({ content, buffers }: KernelMessage.IMessage): void {
  const view = (content as { data?: { content?: Partial<SentAhead> } }).data?.content?.ahead;
  if (view && buffers?.length) sentAhead.set(view, unzip(buffers[0] as BlobPart).then(JSON.parse));
}

export class Channel {
  /** Called after each answer to the viewer, and each change of state. */
  onActivity = () => {};
  private readonly ending = new AbortController();
  /** Aborted when the channel is closed, or its kernel is gone. */
  readonly open = this.ending.signal;
  private readonly comm: Kernel.IComm;
  private readonly opened: Promise<unknown>;
  private readonly waiting = new Map<string, { resolve(text: Promise<string>): void; reject(error: Error): void }>();
  private readonly watchers = new Set<(state: RunnerState) => void>();
  private readonly ahead?: Promise<Record<string, string>>;
  private state?: RunnerState;

  /** `view` is the id of the output's widget. With none, the first "explore" makes a view. */
  constructor(kernel: Kernel.IKernelConnection, view?: string) {
    this.ahead = sentAhead.get(view ?? "");
    sentAhead.delete(view ?? "");
    this.comm = kernel.createComm(view ? "hlo-explorer" : "hlo-explorer-file");
    // While a cell awaits, ipykernel handles comms without ever reporting them done. Its first message then tells.
    const greeted = new Promise<void>((resolve) => {
      this.comm.onMsg = ({ content, buffers }) => {
        resolve();
        this.receive(content.data, buffers?.[0] as BlobPart);
      };
    });
    this.comm.onClose = () => this.ending.abort();
    const notice = () => /restarting|dead/.test(kernel.status) && this.ending.abort();
    kernel.statusChanged.connect(notice);
    kernel.disposed.connect(() => this.ending.abort());
    this.open.addEventListener("abort", () => {
      kernel.statusChanged.disconnect(notice);
      for (const { reject } of this.waiting.values()) reject(new Error("The kernel is gone."));
    });
    // Requests go to a subshell once that has started. They would overtake an opening that waits behind a cell.
    const { commsOverSubshells, subshellStarted } = this.comm as Kernel.IComm & { subshellStarted?: Promise<void> };
    this.opened = Promise.resolve(kernel.supportsSubshells && commsOverSubshells !== "disabled" && subshellStarted)
      .then<unknown>(() => this.open.aborted || Promise.race([this.comm.open({ view: view ?? null }).done, greeted]))
      .catch(() => this.ending.abort());
  }

  close(): void {
    if (!this.open.aborted && !this.comm.isDisposed) this.comm.close();
    this.ending.abort();
  }

  /** Rejects with a message for the user. */
  ask(request: Message): Promise<string> {
    return new Promise((resolve, reject) => {
      if (this.open.aborted) throw new Error("The kernel is gone.");
      checkSize(request);
      const id = Math.random().toString(36);
      this.waiting.set(id, { resolve, reject });
      this.send({ ...request, id }).then(() => {
        // The kernel is done with it. Past its rate limit, the server drops any message but that news.
        if (this.waiting.delete(id)) reject(new Error("The kernel's answer did not arrive. Try again."));
      });
    });
  }

  /** `build` is the kernel's. One of another version serves its own viewer. */
  host(build: string, fillsPage: boolean): Host {
    const read = (key: string) => (key.endsWith(".js") && build === BUILD ? ownFile(key) : this.read(key));
    const watch = (listener: (state: RunnerState) => void, until: AbortSignal) => {
      this.watchers.add(listener);
      until.addEventListener("abort", () => this.watchers.delete(listener));
      if (this.state) listener(this.state);
    };
    const runner = {
      run: () => void this.send({ action: "run" }),
      simulate: () => void this.send({ action: "simulate" }),
      open: (module?: string) => this.ask({ action: "open", module }),
      watch,
    };
    return { read, build, fillsPage, runner, offersReport: true };
  }

  /** What came ahead serves once, and only until another compiler or module is opened. */
  private async read(key: string): Promise<string> {
    const ahead = (!this.state?.opened && (await this.ahead)) || {};
    const document = ahead[key];
    delete ahead[key];
    return document ?? this.ask({ action: "read", key }).finally(() => this.onActivity());
  }

  /** It fails once Jupyter has disposed of the comm, as when another page restarts the kernel. */
  private send(request: Message & Partial<Envelope>): Promise<unknown> {
    return this.opened
      .then<unknown>(() => this.open.aborted || this.comm.send({ ...request }).done)
      .catch(() => this.ending.abort());
  }

  private receive({ id = "", error, state }: Partial<KernelReply & StateChange>, data: BlobPart): void {
    if (state) {
      this.state = state;
      for (const listener of [...this.watchers]) listener(state);
      this.onActivity();
    } else if (error === undefined) this.waiting.get(id)?.resolve(unzip(data));
    else this.waiting.get(id)?.reject(new Error(error));
    this.waiting.delete(id);
  }
}
