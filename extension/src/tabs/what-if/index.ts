// What if? Other options for the same input. edit.ts is the other sheet: other code for one kernel.

import { h } from "../../common/dom";
import type { Host } from "../../data/host";
import { remark, type Tab } from "../tab";
import { controls } from "./controls";
import { remedyPart } from "./remedy";
import remedyCss from "./remedy.css";
import css from "./what-if.css";

/** The control that made a change gets the focus back in the view that the change brings. */
const changedBy = new WeakMap<Host, string | undefined>();

export const whatIfTab: Tab = {
  name: "What if",
  css: css + remedyCss,
  async open(sheet) {
    const { session } = sheet;
    await sheet.draw(async () => {
      if (!session.isLive) return [remark("Compiling again takes Python, so this works only in a running notebook.")];
      const all = await session.ask("what-if");
      if (typeof all === "string") return [remark(all)];
      const switches = controls(session, all, (name) => changedBy.set(session.host, name));
      return [h("div", { class: "what-if" }, await remedyPart(session), ...switches)];
    });
    const control = changedBy.get(session.host);
    const named = [...sheet.element.querySelectorAll<HTMLElement>("[name]")];
    if (control) (named.find((each) => each.getAttribute("name") === control) ?? named[0])?.focus();
    changedBy.delete(session.host);
  },
};
