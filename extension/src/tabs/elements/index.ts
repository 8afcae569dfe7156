// Which element goes where, for the selected op or fusion. explorer/view/tabs/elements.py answers.

import { type Child, fill, h } from "../../common/dom";
import type { Keywords, Session } from "../../data/session";
import { remark, type Sheet, type Tab } from "../tab";
import { Board } from "./board";
import css from "./elements.css";

const MOST_RESULTS = 64;

/** The selected op or, for a line of Python, the one of its ops that has the most to show. */
function chosen({ selection }: Session, worthSeeing: number[]): number | undefined {
  const choice = selection?.choice;
  if (typeof choice === "number") return choice;
  return choice ? (worthSeeing.find((op) => choice.members.includes(op)) ?? choice.members.at(-1)) : worthSeeing[0];
}

function chooser(label: string, options: [number, string][], value: number, choose: (value: number) => void): Child {
  const select: HTMLSelectElement = h(
    "select",
    { "aria-label": label, change: () => choose(Number(select.value)) },
    ...options.map(([value, text]) => h("option", { value }, text)),
  );
  select.value = String(value);
  return select;
}

async function askOwners(
  session: Session,
  board: Board,
  keywords: Keywords<"elements">,
  link: HTMLElement,
): Promise<void> {
  fill(board.workers, h("div", { class: "muted" }, "Reading its kernel's loops…"));
  const owners = await session.ask("element-owners", keywords).catch((error: Error) => error.message);
  if (typeof owners === "string") return fill(board.workers, h("div", { class: "muted" }, owners));
  board.showOwners(owners);
  const { kernel } = owners;
  if (kernel === null || kernel === keywords.op) return;
  const name = session.lineages.get(kernel).name;
  fill(link, "in the kernel ", h("button", { class: "link", click: () => session.select(kernel) }, name));
}

async function content(sheet: Sheet, choices: Promise<number[]>, result: number, show: (result: number) => void) {
  const { session } = sheet;
  const worthSeeing = await choices;
  const op = chosen(session, worthSeeing);
  if (op === undefined) return [remark("This module has no op that reads elements.")];
  const ops = [...new Set([op, ...worthSeeing])].sort((a, b) => a - b).map((id) => session.lineages.get(id));
  const options = ops.map(({ id, name, opcode }): [number, string] => [id, opcode ? `${name} · ${opcode}` : name]);
  const opChooser = chooser("Op", options, op, (op) => session.select(op));
  const keywords = { op, result };
  const picture = await session.ask("elements", keywords).catch((error: Error) => error.message);
  const bar = h("div", { class: "elements-bar" }, opChooser);
  if (typeof picture === "string") return [bar, remark(picture)];
  if (picture.results > 1) {
    const results = Array.from({ length: Math.min(picture.results, MOST_RESULTS) }, (_, k) => `result ${k}`);
    bar.append(chooser("Result", [...results.entries()], result, show) as Node);
  }
  if (picture.result.dims.includes(0)) return [bar, remark(`${picture.result.shape} has no elements.`)];
  const board = new Board(session, picture, keywords, sheet.element.clientWidth);
  const link = h("span", { class: "muted" });
  bar.append(link, h("span", { class: "muted long" }, "Point at an element of the result, or use the arrow keys."));
  const ask = () => askOwners(session, board, keywords, link);
  // For a large module, lowering would keep the notebook busy.
  if (session.isLarge && session.isLive && !session.isXla && !isLowered.has(session)) {
    const lower = () => isLowered.add(session) && ask();
    fill(board.workers, h("div", {}, h("button", { class: "link", click: lower }, "Show the thread that stores it")));
  } else ask();
  return [bar, board.grids, board.formulas, board.workers, remark(picture.notes.join(" "))];
}

const isLowered = new WeakSet<Session>();

export const elementsTab: Tab = {
  name: "Elements",
  css,
  open(sheet) {
    const choices = sheet.session.ask("element-choices").catch((): number[] => []);
    const show = (result: number) => sheet.draw(() => content(sheet, choices, result, show));
    sheet.on(["selection"], () => sheet.session.selection && show(0));
    show(0);
  },
};
