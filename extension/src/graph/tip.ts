// Hover help: what the node or edge under the pointer is, and what it does.

import { type Child, fill, h, plural } from "../common/dom";
import { shardingCard } from "../common/sharding";
import { placeIn } from "../common/source-lines";
import type { StageGraph, UnfusedInfo } from "../data/generated";
import type { Session } from "../data/session";
import { type Colours, counted } from "./colour";
import type { Item } from "./tree";

const GAP = 8;
const MOST_NAMES = 6;

export class Tip {
  readonly element = h("div", { class: "tip", role: "tooltip" });

  constructor(
    private readonly session: Session,
    private readonly graph: StageGraph,
    private readonly colours: Colours,
  ) {}

  /** Below the element if there is room, or else above it, or else to its side. */
  show(beside?: Element, about?: Item[] | UnfusedInfo): void {
    const { element } = this;
    fill(element, ...(!about ? [] : Array.isArray(about) ? this.ofItems(about) : ofEdge(this.session, about)));
    if (!beside || !element.parentElement) return;
    const [frame, box] = [element.parentElement, beside].map((part) => part.getBoundingClientRect());
    element.style.left = "0";
    const { offsetWidth: width, offsetHeight: height } = element;
    const top = box.bottom + 2 * GAP + height < frame.bottom ? box.bottom + GAP : box.top - GAP - height;
    const side = box.right + 2 * GAP + width < frame.right ? box.right + GAP : box.left - GAP - width;
    const left = top < frame.top ? side : box.left;
    element.style.left = `${Math.max(Math.min(left - frame.left, frame.width - width - GAP), GAP)}px`;
    element.style.top = `${Math.max(top - frame.top, 0)}px`;
  }

  private ofItems(items: Item[]): Child[] {
    if (items.length > 2) {
      const names = items.slice(0, MOST_NAMES).map(({ name }) => name);
      return [names.join(", ") + (items.length > MOST_NAMES ? ` and ${items.length - MOST_NAMES} more` : "")];
    }
    const [item] = items;
    const { op, kind } = item;
    const time = this.colours.nanoseconds(item);
    const figures = [counted(item, "flops"), counted(item, "bytes")].filter(Boolean).join(", ");
    const times = item.times > 1 ? `, for the ${item.times.toLocaleString("en")} times that it can run` : "";
    const step = item.isPerStep ? ", in one step of the loop or the op around it" : "";
    const { extent } = this.graph;
    const note = kind?.[8];
    const sharding = this.session.shardings.of(item.lineage, this.graph.stage);
    const axes = this.graph.collectives?.[item.lineage ?? -1];
    const facts = [
      axes && `A collective over ${axes}`,
      op && [this.graph.scopes[op[4]].join("/"), placeIn(this.graph, op[5])].filter(Boolean).join(" · "),
      figures && `Estimated: ${figures}${extent ? ` ${extent}` : ""}${times}${step}`,
      note && `${note[0].toUpperCase()}${note.slice(1)}`,
      time && this.colours.timeInWords(item, time),
      typeof sharding === "string" && `Sharding not known. ${sharding}`,
      item.isGroup && "Double-click to fold or unfold it",
      item.opens !== undefined && `Double-click to open ${this.graph.computations[item.opens].name}`,
    ];
    return [
      h("div", {}, h("b", {}, item.name), " ", kind && h("code", {}, `${kind[1]} ${kind[2]}`)),
      h("div", {}, kind ? kind[4] : summary(item)),
      ...facts.map((fact) => (fact ? h("div", { class: "muted" }, fact) : undefined)),
      typeof sharding === "object" && shardingCard(sharding),
    ];
  }
}

function summary(scope: Item): string {
  const leaves = scope.contents().filter(({ isGroup }) => !isGroup);
  const opcodes = [...Map.groupBy(leaves, ({ opcode }) => opcode)].sort(([, a], [, b]) => b.length - a.length);
  const commonest = opcodes.slice(0, MOST_NAMES).map(([opcode, { length }]) => `${length}\u00a0×\u00a0${opcode}`);
  return `${plural(leaves.length, "op")}: ${commonest.join(", ")}${opcodes.length > MOST_NAMES ? ", …" : "."}`;
}

function ofEdge(session: Session, { meaning, reason, bytes }: UnfusedInfo): Child[] {
  const notes = [reason && `XLA: ${reason}`, session.withExtent(`${bytes} written and read again`)];
  return [h("div", {}, meaning), ...notes.map((note) => note && h("div", { class: "muted" }, note))];
}
