// What if? Other options for the same input. edit.ts is the other sheet: other code for one kernel.

import { h } from "../../common/dom";
import type { Host } from "../../data/host";
import { remark, type Tab } from "../tab";
import { controls } from "./controls";
import { MeshControls } from "./mesh";
import meshCss from "./mesh.css";
import { remedyPart } from "./remedy";
import remedyCss from "./remedy.css";
import css from "./what-if.css";

/** The control that made a change gets the focus back in the view that the change brings. */
const changedBy = new WeakMap<Host, string | undefined>();

export const whatIfTab: Tab = {
  name: "What if",
  css: css + meshCss + remedyCss,
  async open(sheet) {
    const { session } = sheet;
    await sheet.draw(async () => {
      if (!session.isLive) return [remark("Compiling again takes Python, so this works only in a running notebook.")];
      const all = await session.ask("what-if");
      if (typeof all === "string") return [remark(all)];
      const changing = (name?: string) => changedBy.set(session.host, name);
      const [effect, ...switches] = controls(session, all, changing);
      const mesh = await session.ask("mesh");
      const sizes = mesh && new MeshControls(session, mesh, all.targets, changing).element;
      return [h("div", { class: "what-if" }, await remedyPart(session), effect, sizes, ...switches)];
    });
    const control = changedBy.get(session.host);
    const named = [...sheet.element.querySelectorAll<HTMLElement>("[name]")];
    if (control) (named.find((each) => each.getAttribute("name") === control) ?? named[0])?.focus();
    changedBy.delete(session.host);
  },
};
