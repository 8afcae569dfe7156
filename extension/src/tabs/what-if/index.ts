// What if? Other options for the same input, or other code for one kernel.

import { choices, h } from "../../common/dom";
import type { Host } from "../../data/host";
import { remark, type Tab } from "../tab";
import { controls } from "./controls";
import { type Drafts, editing } from "./edit";
import css from "./what-if.css";

/** What outlasts the view, which each change of an option replaces. */
interface Kept extends Drafts {
  page: "options" | "edit";
  /** The control that made the change, which gets the focus back. */
  control?: string;
}

const kept = new WeakMap<Host, Kept>();

export const whatIfTab: Tab = {
  name: "What if",
  css,
  open(sheet) {
    const { session } = sheet;
    if (!session.isLive) {
      sheet.draw(() => [remark("Compiling again takes Python, so this works only in a running notebook.")]);
      return;
    }
    const state: Kept = kept.get(session.host) ?? { page: "options", texts: new Map() };
    kept.set(session.host, state);
    const described = session.ask("what-if");
    const draw = () =>
      sheet.draw(async () => {
        const all = await described;
        const pages = choices<Kept["page"]>(
          "What to change",
          [
            ["options", "Options"],
            ["edit", "Edit a kernel"],
          ],
          state.page,
          (page) => {
            state.page = page;
            draw();
          },
        );
        const parts =
          state.page === "edit"
            ? editing(sheet, pages, all.editable, state)
            : controls(session, pages, all, (control) => Object.assign(state, { control }));
        return [h("div", { class: "what-if" }, ...parts)];
      });
    draw().then(() => {
      const named = [...sheet.element.querySelectorAll<HTMLElement>("[name]")];
      if (state.control) (named.find((each) => each.getAttribute("name") === state.control) ?? named[0])?.focus();
      state.control = undefined;
    });
  },
};
