// The drawn part of a graph as DOT.

import { plural } from "../common/dom";
import { otherShape } from "../common/sharding";
import type { StageGraph, UnfusedInfo } from "../data/generated";
import type { Found } from "../data/shardings";
import type { Folded } from "./neighbourhood";
import type { Item } from "./tree";

const LONGEST_EDGE = 8;
const LONGEST_LABEL = 44;
const LONGEST_TAG = 20;
const MOST_TAGS = 3;
const VIEWS = ["bitcast", "get-tuple-element"];

/** What is drawn under the name n3 is at index 3. */
export interface Shape {
  /** Several for a tag that stands for several. */
  items: Item[];
  /** A tag is a constant or a parameter; a stub is the end of a cut edge, and names its source. */
  form: "node" | "tag" | "stub";
  inputs: number[];
}

export interface Sketch {
  dot: string;
  shapes: Shape[];
  /** By the title that Graphviz gives an edge. */
  unfused: Map<string, UnfusedInfo>;
}

/** Graphviz reads backslashes and HTML entities in a label, and passes control characters on into its SVG. */
function label(...lines: string[]): string {
  const cut = (line: string) => (line.length > LONGEST_LABEL ? `${line.slice(0, LONGEST_LABEL - 1)}…` : line);
  const safe = (line: string) => cut(line).replace(/\p{C}/gu, " ").replaceAll("&", "&amp;").replace(/["\\]/g, "\\$&");
  return `label="${lines.filter(Boolean).map(safe).join("\\n")}"`;
}

/** A collective's axes, or those of the collectives that a folded group hides. */
function sendsOver(node: Item, { collectives = {}, extent }: StageGraph): string {
  const axes = new Set(extent ? node.lineages().flatMap((lineage) => collectives[lineage] ?? []) : []);
  return axes.size ? `${node.isGroup ? "sends " : ""}over ${[...axes].join("; ")}` : "";
}

/** A scalar has nothing to cut. */
function shardingLine(found: Found): string {
  return typeof found === "object" && !found.localShape.endsWith("[]")
    ? `${found.spec}  ${otherShape(found)}`.trim()
    : "";
}

function nodeLabel({ name, kind, size, isGroup, opcode }: Item, ...more: string[]): string {
  if (!kind) return label(name, plural(size, "op"), ...more);
  const [, operation, shape, detail] = kind;
  if (opcode === "constant") return label(`${name} = ${detail}`);
  return label(name, `${operation}  ${shape}`, detail || (isGroup ? plural(size, "op") : ""), ...more);
}

function tagText({ name, kind, opcode, inputs }: Item): string {
  if (opcode !== "parameter") return `${name} = ${(inputs[0]?.kind ?? kind)?.[3]}`;
  // JAX names a parameter by its path in a tree, whose end tells most.
  const path = name.replace(/_+/g, "_");
  return path.length > LONGEST_TAG ? `…${path.slice(1 - LONGEST_TAG)}` : path;
}

/** Much as Graphviz will rank them: everything sinks until it stands right above its first user. */
function ranks(folded: Folded, nodes: Item[]): Map<Item, number> {
  const rank = new Map<Item, number>();
  const known = (others: Item[]) => others.flatMap((other) => rank.get(other) ?? []);
  for (const node of nodes) rank.set(node, Math.max(-1, ...known(folded.inputsOf(node))) + 1);
  for (const node of nodes.toReversed()) {
    const below = known(folded.usersOf(node)).filter((other) => other > (rank.get(node) as number));
    if (below.length) rank.set(node, Math.min(...below) - 1);
  }
  return rank;
}

/** The kernel that made a value, behind any views of it. */
function maker(node: Item): Item {
  let item = node.kernel;
  while (VIEWS.includes(item.opcode) && item.inputs.length) item = item.inputs[0].kernel;
  return item;
}

/** `focus` is drawn even if it is a constant that a folded scope reads. */
export function sketch(
  folded: Folded,
  shown: Set<Item>,
  graph: StageGraph,
  edges: UnfusedInfo[],
  shardingOf: (item: Item) => Found,
  focus?: Item,
): Sketch {
  const reasons = new Map(edges.map((edge) => [`${edge.producer} ${edge.consumer}`, edge]));
  const nodes = folded.nodes.filter((node) => shown.has(node));
  const rank = ranks(folded, nodes);
  const indices = new Map(nodes.map((node, index) => [node, index]));
  const shapes: Shape[] = nodes.map((node) => ({ items: [node], form: "node", inputs: [] }));
  const unfused = new Map<string, UnfusedInfo>();
  const statements = new Map<Item, (string | Item)[]>();
  const put = (group: Item, statement: string | Item) => {
    if (!statements.has(group) && group.parent) put(group.parent, group);
    if (!statements.get(group)?.push(statement)) statements.set(group, [statement]);
  };
  const links: string[] = [];
  const explained = new Set<UnfusedInfo>();

  for (const [index, node] of nodes.entries()) {
    const sends = sendsOver(node, graph);
    const classes = [node.isGroup && "folded", sends && "sends"].filter(Boolean).join(" ");
    const look = (classes && `class="${classes}",`) + (node.isGroup ? `margin="0.27,0.05",` : "");
    put(node.parent as Item, `n${index}[${look}${nodeLabel(node, sends, shardingLine(shardingOf(node)))}]`);
    const link = (from: number, source?: Item) => {
      const keys = source ? [source.kernel, maker(source)].map((end) => `${end.lineage} ${node.kernel.lineage}`) : [];
      const why = reasons.get(keys[0]) ?? reasons.get(keys[1]);
      const edge = `n${from}->n${index}`;
      // Several members of one kernel may read the same value.
      const weight = shapes[from].form === "node" ? "[weight=3]" : ""; // so that tags do not bend a chain
      links.push(edge + weight + (why && !explained.has(why) ? why.dot : ""));
      shapes[index].inputs.push(from);
      if (!why) return;
      unfused.set(edge, why);
      explained.add(why);
    };
    const small = (form: Shape["form"], items: Item[], text: string) => {
      const home = items[0].kernel === node.kernel ? node : node.kernel;
      put(home.parent as Item, `n${shapes.length}[class=tag,fontsize=10,margin="0.07,0.025",${label(text)}]`);
      return shapes.push({ items, form, inputs: [] }) - 1;
    };
    for (const source of folded.inputsOf(node).filter((source) => shown.has(source))) {
      const isLong = Math.abs((rank.get(node) as number) - (rank.get(source) as number)) > LONGEST_EDGE;
      link(isLong ? small("stub", [source], `↑ ${source.name}`) : (indices.get(source) as number), source);
    }
    const withInputs = (tag: Item) => [tag, ...tag.inputs];
    const matters = (tag: Item) => tag.opcode === "parameter" || withInputs(tag).some((item) => item === focus);
    const tags = folded.tagsOf(node).filter((tag) => node.opcode !== "scope" || matters(tag));
    if (tags.length > (node.opcode === "scope" ? 1 : MOST_TAGS)) {
      const words = new Set(tags.map(({ opcode }) => (opcode === "parameter" ? "parameters" : "constants")));
      link(small("tag", tags.flatMap(withInputs), `${tags.length} ${[...words].join(" and ")}`));
    } else for (const tag of tags) link(small("tag", withInputs(tag), tagText(tag)));
  }

  const write = (group: Item): string[] =>
    (statements.get(group) ?? []).flatMap((part) => {
      if (typeof part === "string") return part;
      const title = label(
        `    ${part.opcode === "scope" || part.opcode === "fusion" ? "" : `${part.opcode} `}${part.name}`,
      );
      return [`subgraph cluster${part.id} {${title};labeljust=l;style="rounded,filled";margin=9`, ...write(part), "}"];
    });
  return { dot: ["digraph {", graph.style, ...write(folded.tree.top), ...links, "}"].join("\n"), shapes, unfused };
}
