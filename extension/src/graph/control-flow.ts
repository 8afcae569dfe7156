// The basic blocks of LLVM IR, read from its text. LLVM itself would refuse XLA's, which is of another version.
import type { TextLine } from "../data/generated";

export interface Block {
  name: string;
  /** The index of its label, or of its function's head. */
  start: number;
  lines: TextLine[];
  successors: string[];
}

export interface FlowFunction {
  name: string;
  kernel: string | null;
  blocks: Block[];
}

const NAME = String.raw`("[^"]*"|[\w.$-]+)`;
const HEAD = new RegExp(`^define [^@]*@${NAME}`);
const LABEL = new RegExp(`^${NAME}:`);
const SUCCESSOR = new RegExp(`label %${NAME}`, "g");
const MOST_NAMES = 3;

export function functionsIn(lines: TextLine[]): FlowFunction[] {
  const functions: FlowFunction[] = [];
  let blocks: Block[] | undefined;
  lines.forEach((line, start) => {
    const [text, , kernel] = line;
    const [head, label, block] = [text.match(HEAD), text.match(LABEL), blocks?.at(-1)];
    if (head) {
      blocks = [{ name: "entry", start, lines: [], successors: [] }];
      functions.push({ name: head[1], kernel, blocks });
    } else if (text === "}") blocks = undefined;
    else if (label && block) {
      if (!block.lines.length) blocks?.pop();
      blocks?.push({ name: label[1], start, lines: [], successors: [] });
    } else if (block) {
      // The cases of a switch have lines of their own.
      if (/^ {2}[%a-z]/.test(text)) block.lines.push(line);
      for (const [, name] of text.matchAll(SUCCESSOR)) block.successors.push(name);
    }
  });
  return functions;
}

/** The most frequent first. */
export function ranked<T>(items: T[]): [item: T, count: number][] {
  return [...Map.groupBy(items, (item) => item)]
    .map(([item, { length }]): [T, number] => [item, length])
    .sort((a, b) => b[1] - a[1]);
}

function opcodeOf([text]: TextLine): string {
  const opcode = text.match(/^\s+(?:%(?:"[^"]*"|\S+) = )?(?:tail )?(\w+)/)?.[1] ?? "";
  const callee = opcode === "call" && text.match(/@(?:llvm\.(?:nvvm\.|vector\.|x86\.)?)?(\w+)/)?.[1];
  return callee || opcode;
}

function quoted(...rows: string[]): string {
  const escaped = rows.filter(Boolean).map((row) => row.replace(/["\\]/g, "\\$&").replaceAll("&", "&amp;"));
  return `"${escaped.join("\\n")}"`;
}

function some(names: string[]): string {
  return names.slice(0, MOST_NAMES).join(", ") + (names.length > MOST_NAMES ? ", …" : "");
}

/** The block at index 3 is called n3. `opsOf` names the HLO ops that a block works for. */
export function flowDot({ blocks }: FlowFunction, opsOf: (block: Block) => string[]): string {
  const places = new Map(blocks.map(({ name }, index) => [name, index]));
  const statements = blocks.flatMap((block, index) => {
    const { name, lines, successors } = block;
    const work = ranked(lines.map(opcodeOf)).map(([opcode, count]) => `${count} ${opcode}`);
    const ops = some(opsOf(block));
    const edges = successors.flatMap((successor, k) => {
      const label = successors.length === 2 && opcodeOf(lines[lines.length - 1]) === "br" ? [" true", " false"][k] : "";
      return places.has(successor) ? [`n${index} -> n${places.get(successor)} [label="${label}"]`] : [];
    });
    return [
      `n${index} [label=${quoted(`${name} (${lines.length})`, some(work), ops && `for ${ops}`)}]`,
      ...new Set(edges),
    ];
  });
  return `digraph {
    graph [bgcolor=transparent, ranksep=0.22, nodesep=0.25]
    node [shape=box, style=rounded, fontname=Arial, fontsize=11, height=0.3, margin="0.14,0.05"]
    edge [fontname=Arial, fontsize=9, arrowsize=0.6]
    ${statements.join("\n")}
  }`;
}
