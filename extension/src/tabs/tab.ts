// What a tab is, and the little that all of them need.
import { type Child, h, refill } from "../common/dom";
import { whenMeasured } from "../data/host";
import type { Change, Session } from "../data/session";
import { working } from "../data/working";
import type { Panes } from "../frame/panes";

/** A row is in sight if this much is above it, where a table's head sticks, and as much shows of it. */
const ROW_HEIGHT = 24;

/** A tab while it is open. */
export class Sheet {
  readonly element = h("div");
  private turn = 0;

  constructor(
    readonly session: Session,
    readonly panes: Panes,
    /** Aborted when the tab is closed. */
    readonly open: AbortSignal,
    readonly openTab: (name: string) => void,
  ) {}

  on(changes: Change["what"][], listener: (change: Change) => void): void {
    const stop = this.session.listen((change) => changes.includes(change.what) && listener(change));
    this.open.addEventListener("abort", stop);
  }

  onMeasured(listener: () => void): void {
    whenMeasured(this.session.host, this.open, listener);
  }

  /** Fills the sheet, unless a later call has overtaken this one. A failure shows as its message. */
  async draw(make: () => Child[] | Promise<Child[]>): Promise<void> {
    const turn = ++this.turn;
    this.element.dataset.state = "loading";
    if (!this.element.firstChild) refill(this.element, remark(working(this.session.host, "Working on it…")));
    const [state, children] = await (async () => make())().then(
      (made): [string, Child[]] => ["shown", made],
      (error: Error): [string, Child[]] => ["failed", [h("pre", { class: "message" }, error.message)]],
    );
    if (turn !== this.turn) return;
    refill(this.element, ...children);
    this.element.dataset.state = state;
    const lit = this.element.querySelector<HTMLElement>("tr.lit");
    const frame = this.element.parentElement;
    if (!lit || !frame || frame.matches(":focus-within, :hover")) return;
    const top = lit.getBoundingClientRect().top - frame.getBoundingClientRect().top;
    if (top < ROW_HEIGHT || top > frame.clientHeight - ROW_HEIGHT) frame.scrollTop += top - frame.clientHeight / 3;
  }
}

export interface Tab {
  name: string;
  css?: string;
  count?(session: Session): number | undefined;
  open(sheet: Sheet): void;
}

export function remark(...children: Child[]): HTMLElement {
  return h("p", { class: "muted" }, ...children);
}

/** Why a tab is empty. */
export function nothing(session: Session, otherwise: string): Child[] {
  return [remark(session.overview.problems.length ? "The module was not compiled." : otherwise)];
}
