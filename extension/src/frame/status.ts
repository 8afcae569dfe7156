// What is selected, in one line with as much as fits. Unfolded, it has a line each for what was counted or measured,
// why it was not fused, and what it does.

import { type Child, fill, h, icon, plural, refill } from "../common/dom";
import { noIr } from "../common/kernel-facts";
import { Popover } from "../common/popover";
import { otherShape, shardingCard, shardingGlyph } from "../common/sharding";
import { placesOf } from "../common/source-lines";
import type { SourceLine, UnfusedInfo } from "../data/generated";
import { Times } from "../data/heat";
import type { Selection } from "../data/lineages";
import type { Session } from "../data/session";

const MOST_NAMES = 4;

function some(names: string[]): string {
  const rest = names.length - MOST_NAMES;
  return names.slice(0, MOST_NAMES).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}

function labelled(label: string, text: string): HTMLElement {
  return h("div", { class: "long", title: `${label}: ${text}` }, h("span", { class: "muted" }, `${label}: `), text);
}

function counted({ heat, pythonLines }: Session, { choice }: Selection): Child {
  if (typeof choice === "number") return heat && labelled(heat.label, heat.inWords(choice));
  const line = pythonLines.indexOf(choice) + 1;
  return heat instanceof Times && line > 0 && labelled(heat.label, heat.lineInWords(line));
}

function ends({ lineages }: Session, { producer, consumer }: UnfusedInfo): string {
  return `${lineages.get(producer).name} → ${lineages.get(consumer).name}`;
}

/** The costliest edge into or out of the selection's kernels. */
function notFused(session: Session, selection: Selection): Child {
  const edge = session.unfused.find(({ producer, consumer }) => selection.has(producer) || selection.has(consumer));
  if (!edge) return undefined;
  const { bytes, meaning, reason } = edge;
  return labelled(
    "Not fused",
    `${ends(session, edge)}, ${session.withExtent(bytes)}. ${meaning}${reason && ` XLA: ${reason}`}`,
  );
}

function ofEdge(session: Session, edge: UnfusedInfo): Child[] {
  const cost = h("span", {}, session.withExtent(`${edge.bytes} written and read again`));
  return [
    h("div", { class: "facts" }, h("b", {}, ends(session, edge)), cost),
    labelled("Not fused", edge.meaning),
    edge.reason && labelled("XLA", edge.reason),
  ];
}

/** It opens on the picture. */
function sharding({ shardings }: Session, id: number): Child {
  const found = shardings.of(id);
  if (typeof found !== "object") return undefined;
  const words = h("code", { class: "long" }, `${found.spec} ${otherShape(found)}`.trim());
  const button = h("button", { class: "spec", title: "Which device holds which part" }, shardingGlyph(found), words);
  return new Popover(button, "sharding-card", shardingCard(found)).element;
}

function ofInstruction(session: Session, selection: Selection, id: number): [facts: Child[], sentence: string] {
  const { lineages, overview } = session;
  const { opcode, shape, flops, source, rule, says, extent = overview.extent } = lineages.get(id);
  const kernels = session.selectedKernels().filter(({ lineage }) => lineage !== id);
  const origins = [...selection.ancestors].map((id) => lineages.get(id)).filter(({ parents }) => !parents.length);
  const made = rule && `Made by ${rule.replaceAll("_", " ")} from ${some(origins.map((origin) => origin.name))}.`;
  const places = placesOf(session, id);
  const isWhole = places && (lineages.isFusion(id) || session.isKernel(id));
  const place = !isWhole && (places || source);
  const counting = "Counted from the shapes, not measured";
  const facts = [
    opcode && h("code", { class: "token-op" }, opcode),
    shape && h("code", { class: "token-type long", title: shape }, shape),
    sharding(session, id),
    place && h("span", { class: "muted long", title: place }, place),
    kernels.length > 0 && h("span", { class: "long" }, `in ${some(kernels.map((kernel) => kernel.name))}`),
    flops && h("span", { title: [counting, extent].filter(Boolean).join(", ") }, flops),
    flops && extent && h("span", { class: "muted long extent", title: extent }, extent),
  ];
  const sentences = isWhole
    ? [`Python lines inside it: ${places}`]
    : [says ?? (opcode && Object.hasOwn(overview.help, opcode) && overview.help[opcode]), made];
  return [facts, sentences.filter(Boolean).join(" ")];
}

function ofSource(session: Session, line: SourceLine): [facts: Child[], sentence: string] {
  const made = [...line.members, ...(line.shared ?? [])];
  const members = made.filter((id) => session.lineages.get(id).rule !== "pallas");
  const kernels = session.selectedKernels().map(({ name }) => name);
  const opcodes = Map.groupBy(members, (id) => session.lineages.get(id).opcode);
  const counts = [...opcodes].map(([opcode, { length }]) => (length > 1 ? `${length} × ${opcode}` : opcode));
  const where = kernels.length ? `in ${plural(kernels.length, "kernel")}: ${some(kernels)}` : "in no kernel";
  const inPallas = made.length > members.length ? ["code inside a Pallas kernel"] : [];
  const ops = (members.length > 0 || !inPallas.length) && h("span", {}, plural(members.length, "op"));
  return [[ops, h("span", { class: "long", title: where }, where)], [...counts, ...inPallas].join(", ")];
}

export function statusLine(session: Session, explain: () => void): HTMLElement {
  const lines = h("div", { class: "lines", role: "status" });
  const click = () => {
    unfold.ariaExpanded = String(element.classList.toggle("unfolded"));
  };
  const label = "Details of the selection";
  const unfold = h("button", { class: "plain", title: label, "aria-label": label, "aria-expanded": false, click });
  const element = h("div", { class: "status" }, lines, unfold);
  fill(unfold, icon("up"));
  const render = () => {
    const { selection, overview } = session;
    // Unfolded, it has room for every line that may come, so that a click moves nothing.
    element.style.setProperty(
      "--lines",
      String(2 + Number(session.heat !== null) + Number(session.unfused.length > 0)),
    );
    if (!selection) {
      const hint = session.overview.lacksHlo
        ? "Click a kernel to see what the profile tells of it."
        : "Click a node or a line to light it up in every stage.";
      return refill(lines, h("div", { class: "muted long" }, hint));
    }
    session.shardings.fetch();
    if (session.edge) return refill(lines, ...ofEdge(session, session.edge));
    const { choice } = selection;
    const [facts, sentence] =
      typeof choice === "number" ? ofInstruction(session, selection, choice) : ofSource(session, choice);
    const kernels = session.selectedKernels();
    const isLibrary = kernels.length > 0 && kernels.every(({ library }) => library);
    const edge = notFused(session, selection);
    refill(
      lines,
      h(
        "div",
        { class: "facts" },
        h("b", {}, selection.name),
        ...facts,
        isLibrary && h("span", { class: "flag" }, noIr(kernels[0])),
        session.hosted.some((id) => selection.has(id)) &&
          h("span", { class: "flag" }, "on a GPU it goes by way of the host"),
        session.whyInferred && h("span", { class: "flag", title: session.whyInferred }, "≈ inferred link"),
        (edge || overview.decisions.some(({ subject }) => selection.has(subject))) &&
          h("button", { class: "link", click: explain }, "why here?"),
      ),
      counted(session, selection),
      edge,
      h("div", { class: "muted long", title: sentence }, sentence),
    );
  };
  session.listen(({ what }) => ["selection", "heat", "unfused", "loaded", "shardings"].includes(what) && render());
  render();
  return element;
}
