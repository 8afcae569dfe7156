// The tabs under the panes. A new one is a file in tabs/ and an entry of TABS.
import { fill, h, refill } from "../common/dom";
import type { Session } from "../data/session";
import type { Panes } from "../frame/panes";
import { compareTab } from "./compare";
import { decisionsTab } from "./decisions";
import { elementsTab } from "./elements";
import { kernelsTab } from "./kernels";
import { memoryTab } from "./memory";
import { passesTab } from "./passes";
import { Sheet } from "./tab";
import { timingTab } from "./timing";
import { valuesTab } from "./values";
import { whatIfTab } from "./what-if";

const TABS = [kernelsTab, decisionsTab, passesTab, timingTab, memoryTab, elementsTab, valuesTab, compareTab, whatIfTab];

export class Tabs {
  private readonly bar = h("div", { class: "tab-bar" });
  private readonly frame = h("div", { class: "sheet" });
  private readonly style = h("style", {}, TABS.map(({ css }) => css ?? "").join(""));
  readonly element = h("div", { class: "tabs" }, this.style, this.bar, this.frame);
  opened: string | null = null;
  private closing = new AbortController();

  constructor(
    private readonly session: Session,
    private readonly panes: Panes,
  ) {
    session.listen(({ what }) => what === "unfused" && this.drawBar());
    this.drawBar();
  }

  open(name: string | null): void {
    this.closing.abort();
    this.closing = new AbortController();
    this.opened = name;
    this.drawBar();
    const tab = TABS.find((tab) => tab.name === name);
    const sheet = new Sheet(this.session, this.panes, AbortSignal.any([this.closing.signal, this.session.open]));
    this.frame.dataset.tab = name ?? "";
    fill(this.frame, tab && sheet.element);
    tab?.open(sheet);
  }

  private drawBar(): void {
    const buttons = TABS.map(({ name, count }) => {
      const counted = count?.(this.session);
      return h(
        "button",
        { "aria-expanded": name === this.opened, click: () => this.open(name === this.opened ? null : name) },
        name,
        counted !== undefined && h("span", { class: "count none" }, String(counted)),
      );
    });
    refill(this.bar, ...buttons);
  }
}
