// HLO in Jupyter's editors: highlighting, underlined faults, help and completion.
import { LanguageSupport, StreamLanguage } from "@codemirror/language";
import { type Diagnostic, linter } from "@codemirror/lint";
import { Compartment, EditorState, type Extension, Prec, type Range, type Text } from "@codemirror/state";
import { Decoration, EditorView, hoverTooltip, tooltips } from "@codemirror/view";
import type { IEditorExtensionFactory } from "@jupyterlab/codemirror";
import type { ICompletionProvider } from "@jupyterlab/completer";
import type { Kernel } from "@jupyterlab/services";
import { h } from "../common/dom";
import { tokens } from "../text/syntax";
import { ask, LONGEST_TEXT, positions } from "./advice";

export const HLO_MIME = "text/x-hlo";
const MAGIC = /^\s*%%hlo\b/;

/** It has no tokens, or Jupyter would offer them all as completions. */
const language = StreamLanguage.define({
  name: "hlo",
  languageData: { commentTokens: { line: "//" } },
  token(stream) {
    stream.skipToEnd();
    return null;
  },
});

const highlighting = EditorView.decorations.of(({ state: { doc }, viewport }) => {
  const marks: Range<Decoration>[] = [];
  for (let number = doc.lineAt(viewport.from).number; number <= doc.lineAt(viewport.to).number; number++) {
    const { from, text } = doc.line(number);
    for (const [start, end, token] of MAGIC.test(text) ? [[0, text.length, "magic"] as const] : tokens(text, "hlo")) {
      marks.push(Decoration.mark({ class: `hlo-explorer-${token}` }).range(from + start, from + end));
    }
  }
  return Decoration.set(marks);
});

/** `kernelOf` gives the kernel that has the values of an editor's `$N`. */
export function hlo(kernelOf: (view: EditorView) => Kernel.IKernelConnection | null | undefined): LanguageSupport {
  const faults = async (view: EditorView): Promise<Diagnostic[]> => {
    if (view.state.doc.length > LONGEST_TEXT) return [];
    const text = view.state.doc.toString();
    const at = positions(text);
    const found = await ask("faults", text, 0, kernelOf(view));
    return found.map(([start, end, message]) => ({ from: at(start), to: at(end), severity: "error", message }));
  };
  const help = hoverTooltip(async (view, position) => {
    if (view.state.doc.length > LONGEST_TEXT) return null;
    const text = view.state.doc.toString();
    const found = await ask("help", text, position, kernelOf(view));
    if (!found) return null;
    const [start, end, title, words] = found;
    const at = positions(text);
    const dom = h("div", { class: "hlo-explorer-help" }, h("code", {}, title), words && h("p", {}, words));
    return { pos: at(start), end: at(end), create: () => ({ dom }) };
  });
  // A cell would clip its tooltips.
  return new LanguageSupport(language, [
    highlighting,
    linter(faults, { delay: 400 }),
    help,
    tooltips({ parent: document.body }),
  ]);
}

/** Puts HLO ahead of a cell's own language for as long as the cell starts with %%hlo. */
export function inMagicCells(support: Extension): IEditorExtensionFactory {
  const isMagic = (text: Text | string) => MAGIC.test(typeof text === "string" ? text : text.sliceString(0, 200));
  const [on, off] = [Prec.highest(support), []];
  return {
    name: "hlo-explorer:magic",
    factory({ model, inline }) {
      if (!inline) return null;
      const slot = new Compartment();
      const follow = EditorState.transactionExtender.of(({ newDoc, startState }) => {
        const wanted = isMagic(newDoc) ? on : off;
        return wanted === slot.get(startState) ? null : { effects: slot.reconfigure(wanted) };
      });
      const extension = [slot.of(isMagic(model.sharedModel.getSource()) ? on : off), follow];
      return { instance: () => extension, reconfigure: () => null };
    },
  };
}

export const completions: ICompletionProvider = {
  identifier: "hlo-explorer",
  rank: 1200,
  isApplicable: async ({ editor }) =>
    editor?.model.mimeType === HLO_MIME || MAGIC.test(editor?.model.sharedModel.getSource() ?? ""),
  async fetch(_, { editor }) {
    const end = editor?.getOffsetAt(editor.getCursorPosition()) ?? 0;
    const before = editor?.model.sharedModel.getSource().slice(Math.max(end - LONGEST_TEXT, 0), end) ?? "";
    const [word, found] = await ask("completions", before, before.length);
    const items = found.map(([label, type, documentation]) => ({ label, type, documentation }));
    return { start: end - word.length, end, items };
  },
};
