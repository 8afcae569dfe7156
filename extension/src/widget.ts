// What anywidget sends with every widget. It is tiny: the viewer itself is fetched once for the whole page.
import type { Envelope, KernelReply, Message, RunnerState } from "./data/generated";
import type { Runner } from "./data/host";
import { checkSize, start, unzip } from "./data/transport";

interface Model {
  get<K extends keyof RunnerState>(name: K): RunnerState[K];
  get(name: "build"): string;
  on(event: "msg:custom", listener: (reply: KernelReply, buffers: DataView<ArrayBuffer>[]) => void): void;
  on(event: `change:${keyof RunnerState}`, listener: () => void): void;
  off(event: `change:${keyof RunnerState}`, listener: () => void): void;
  send(message: Message & Partial<Envelope>): void;
}

function asker(model: Model): (request: Message) => Promise<string> {
  const waiting = new Map<string, (reply: KernelReply, buffers: DataView<ArrayBuffer>[]) => void>();
  model.on("msg:custom", (reply, buffers) => {
    waiting.get(reply.id)?.(reply, buffers);
    waiting.delete(reply.id);
  });
  return (request) =>
    new Promise((resolve, reject) => {
      checkSize(request);
      // Replies reach every view of the widget, in every open tab.
      const id = Math.random().toString(36);
      waiting.set(id, ({ error }, [data]) => (error === undefined ? resolve(unzip(data)) : reject(new Error(error))));
      model.send({ ...request, id });
    });
}

function render({ model, el }: { model: Model; el: HTMLElement }): () => void {
  const ask = asker(model);
  const runner: Runner = {
    run: () => model.send({ action: "run" }),
    simulate: () => model.send({ action: "simulate" }),
    open: (module) => ask({ action: "open", module }),
    watch(listener, until) {
      const names = ["running", "outcome", "progress", "simulated", "measured", "opened"] as const;
      const state = () => Object.fromEntries(names.map((name) => [name, model.get(name)]));
      const tell = () => listener(state() as unknown as RunnerState);
      for (const name of names) {
        model.on(`change:${name}`, tell);
        until.addEventListener("abort", () => model.off(`change:${name}`, tell));
      }
      tell();
    },
  };
  el.textContent = "HLO Explorer is waiting for the kernel…";
  const read = (key: string) => ask({ action: "read", key });
  const host = { read, build: model.get("build"), runner, fillsPage: false, offersReport: true };
  const mounted = start(el, host).catch((error: Error) => {
    el.textContent = error.message;
  });
  return () => void mounted.then((unmount) => unmount?.());
}

export default { render };
