// One kernel's code, edited and run against the original.

import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { search, searchKeymap } from "@codemirror/search";
import { EditorState, type Range, StateEffect, StateField } from "@codemirror/state";
import { Decoration, type DecorationSet, EditorView, keymap, lineNumbers } from "@codemirror/view";
import { type Child, fill, h, icon } from "../../common/dom";
import type { EditFault, EditOutcome, Language } from "../../data/generated";
import { tokens } from "../../text/syntax";
import { remark, type Sheet } from "../tab";
import { menu } from "./controls";

type Editable = [target: string, language: Language];

export interface Drafts {
  /** By the code that each began as. */
  texts: Map<string, string>;
  kernel?: string;
  form?: Editable;
}

const blame = StateEffect.define<number>();
const blamed = StateField.define<DecorationSet>({
  create: () => Decoration.none,
  update(marks, { effects, docChanged }) {
    const place = effects.find((effect) => effect.is(blame))?.value;
    if (place !== undefined) return Decoration.set(Decoration.line({ class: "faulty" }).range(place));
    return docChanged ? Decoration.none : marks;
  },
  provide: (field) => EditorView.decorations.from(field),
});

function highlight({ state: { doc }, viewport }: EditorView, language: Language): DecorationSet {
  const marks: Range<Decoration>[] = [];
  for (let row = doc.lineAt(viewport.from).number; row <= doc.lineAt(viewport.to).number; row++) {
    const { from, text } = doc.line(row);
    for (const [start, end, token] of tokens(text, language)) {
      marks.push(Decoration.mark({ class: `token-${token}` }).range(from + start, from + end));
    }
  }
  return Decoration.set(marks);
}

function report(outcome: EditOutcome | EditFault): Child[] {
  if ("fault" in outcome) return [h("pre", { class: "fault", role: "alert" }, outcome.fault)];
  const { agrees, summary, sameBits, rows, method } = outcome;
  const [mark, style] = agrees === null ? ["", "muted"] : agrees ? ["✓ ", "agrees"] : ["✗ ", "differs"];
  const line = (tag: "th" | "td", cells: string[]) => h("tr", {}, ...cells.map((cell) => h(tag, {}, cell)));
  return [
    h("p", { class: `verdict ${style}` }, mark, summary[0].toUpperCase() + summary.slice(1)),
    remark(sameBits ? "The result has the original's bits." : "The result's bits are not the original's."),
    h("table", {}, line("th", ["", "Original", "Edit", "Change"]), ...rows.map((row) => line("td", row))),
    remark(method),
  ];
}

export function editing(sheet: Sheet, pages: Node, forms: Editable[] | null, drafts: Drafts): Child[] {
  const { session } = sheet;
  const names = session.overview.kernels.map(({ name }) => name);
  if (!forms?.length || !names.length) {
    const why = forms
      ? "There is no kernel to edit."
      : "XLA takes no edited kernels. Switch to our compiler to edit one.";
    return [h("header", {}, pages, h("span", { class: "muted" }, why))];
  }
  const selected = () => session.selectedKernels().map(({ name }) => name);
  const pick = (among: string[]) => (drafts.kernel && among.includes(drafts.kernel) ? drafts.kernel : among[0]);
  let kernel = pick(selected()) ?? pick(names);
  let form = forms.find((each) => String(each) === String(drafts.form)) ?? forms[0];
  let original = "";
  let turn = 0;

  const frame = h("div", { class: "text" });
  const result = h("div", { class: "outcome-of-edit", "aria-live": "polite" });
  const menus = h("span", { class: "menus" });
  const editor = new EditorView({ parent: frame });
  const keywords = () => ({ kernel, target: form[0], language: form[1] });

  const run = async () => {
    if (runButton.disabled) return;
    const own = turn;
    const text = editor.state.doc.toString();
    runButton.disabled = true;
    fill(result, remark("Running in a worker process. To stop it, interrupt the notebook's kernel."));
    const outcome = await session
      .ask("what-if-edit", { ...keywords(), text })
      .catch((error: Error) => ({ fault: error.message, line: null }));
    if (own !== turn) return;
    runButton.disabled = false;
    fill(result, ...report(outcome));
    const isCurrent = text === editor.state.doc.toString();
    result.classList.toggle("stale", !isCurrent);
    if ("fault" in outcome && outcome.line && isCurrent) {
      const { from } = editor.state.doc.line(outcome.line);
      const effects = [blame.of(from), EditorView.scrollIntoView(from, { y: "nearest", yMargin: 40 })];
      editor.dispatch({ effects, selection: { anchor: from } });
    }
  };
  const runButton = h("button", { class: "primary", title: "Ctrl+Enter", click: run }, icon("run"), "Run the edit");
  const revert = () => editor.dispatch({ changes: { from: 0, to: editor.state.doc.length, insert: original } });

  const load = async () => {
    const own = ++turn;
    Object.assign(drafts, { kernel, form });
    runButton.disabled = true;
    const code = await session.ask("what-if-code", keywords()).catch((error: Error) => error);
    if (own !== turn || !frame.isConnected) return;
    original = typeof code === "string" ? code : "";
    const language = form[1];
    const extensions = [
      EditorView.contentAttributes.of({ "aria-label": `The code of ${kernel}` }),
      lineNumbers(),
      history(),
      search({ top: true }),
      blamed,
      keymap.of([{ key: "Mod-Enter", run: () => Boolean(run()) }, ...searchKeymap, ...historyKeymap, ...defaultKeymap]),
      EditorView.decorations.of((view) => highlight(view, language)),
      EditorView.updateListener.of(({ docChanged, state }) => {
        if (!docChanged) return;
        drafts.texts.set(original, state.doc.toString());
        result.classList.toggle("stale", result.querySelector(".verdict, .fault") !== null);
      }),
    ];
    editor.setRoot(frame.getRootNode() as ShadowRoot);
    editor.setState(EditorState.create({ doc: drafts.texts.get(original) ?? original, extensions }));
    runButton.disabled = !original;
    result.classList.remove("stale");
    const hint =
      "Change the code, but keep the kernel's name and parameters. A run checks the whole program's result against the reference, and times it against the original. With no GPU, the simulator counts instead.";
    fill(result, ...(typeof code === "string" ? [remark(hint)] : report({ fault: code.message, line: null })));
  };
  const drawMenus = () =>
    fill(
      menus,
      menu(
        "Kernel to edit",
        names.map((name) => [name, name]),
        kernel,
        (name) => {
          kernel = name;
          load();
          session.select(session.overview.kernels[names.indexOf(name)].lineage, menus);
        },
      ),
      menu(
        "As",
        forms.map((each) => [each, `${each[1] === "ptx" ? "PTX" : "LLVM IR"} for ${each[0]}`]),
        form,
        (chosen) => {
          form = chosen;
          load();
        },
      ),
    );
  sheet.on(["selection"], (change) => {
    const wanted = pick(selected());
    if (!frame.isConnected || !wanted || wanted === kernel || ("origin" in change && change.origin === menus)) return;
    kernel = wanted;
    drawMenus();
    load();
  });
  sheet.open.addEventListener("abort", () => editor.destroy());
  drawMenus();
  load();
  return [
    h("header", {}, pages, menus, h("button", { class: "outlined", click: revert }, "Revert"), runButton),
    h("div", { class: "bench" }, h("div", { class: "code" }, frame), result),
  ];
}
