// The graph that is left when some groups of a tree are folded, and the part of it that is drawn.
import type { Item, Tree } from "./tree";

/** Past this many nodes, a drawing is too large to find one's way in. */
export const READABLE = 60;
const FIRST_SCREEN = 36;
const NEIGHBOURHOOD = 26;
const FEW_PARAMETERS = 12;
const FEWEST_NODES = 6;
const WIDEST_RADIUS = 12;
/** So that a tuple of a thousand operands does not fill a neighbourhood. */
const MOST_NEIGHBOURS = { ofCentre: 8, ofOthers: 3, ofHubs: 0 };
const HUB = 8;

function isConstant({ opcode, inputs, kernel }: Item): boolean {
  const repeatsOne = opcode === "broadcast" && inputs.length === 1 && inputs[0].opcode === "constant";
  return opcode === "constant" || (repeatsOne && (kernel.opcode !== "fusion" || inputs[0].kernel === kernel));
}

/** Says which items are drawn small, beside each of their users: constants, and parameters where there are many. */
function minority(tree: Tree, byKernel: boolean): (item: Item) => boolean {
  const isArgument = ({ opcode, inputs }: Item) => opcode === "parameter" && !inputs.length;
  const hasMany = byKernel || tree.leaves.filter(isArgument).length > FEW_PARAMETERS;
  return (item) => isConstant(item) || (hasMany && isArgument(item));
}

/** The groups that a view opens with. `byKernel`: fusions are what the user came to see, and stay folded. */
export function firstOpen(tree: Tree, byKernel: boolean): Set<Item> {
  const isMinor = minority(tree, byKernel);
  const count = (items: Item[]) => items.filter((item) => !isMinor(item)).length;
  const levelByLevel = (mayOpen: (group: Item) => boolean, limit: number) => {
    const open = new Set<Item>();
    let nodes = tree.top.children;
    for (;;) {
      let groups = new Set(nodes.filter((node) => node.isGroup && mayOpen(node)));
      const unfolded = () => nodes.flatMap((node) => (groups.has(node) ? node.children : node));
      if (!groups.size) return { open, isWhole: count(nodes) <= limit };
      if (count(unfolded()) > limit) {
        if (count(nodes) >= FEWEST_NODES) return { open, isWhole: false };
        groups = new Set([[...groups].reduce((a, b) => (b.size > a.size ? b : a))]);
      }
      nodes = unfolded();
      for (const group of groups) open.add(group);
    }
  };
  const isNoKernel = (group: Item) => group.opcode !== "fusion";
  for (const mayOpen of byKernel ? [isNoKernel] : [() => true, isNoKernel]) {
    const { open, isWhole } = levelByLevel(mayOpen, READABLE);
    if (isWhole) return open;
  }
  return levelByLevel(isNoKernel, FIRST_SCREEN).open;
}

export class Folded {
  /** Leaves and folded groups, sources first. */
  readonly nodes: Item[];
  private readonly faces: Item[];
  private readonly sources = new Map<Item, Set<Item>>();
  private readonly users = new Map<Item, Item[]>();
  private readonly isMinor: (item: Item) => boolean;

  constructor(
    readonly tree: Tree,
    open: Set<Item>,
    byKernel: boolean,
  ) {
    this.faces = [...tree.items];
    const groups = [tree.top];
    for (const group of groups) {
      const isFolded = group !== tree.top && (this.faces[group.id] !== group || !open.has(group));
      for (const child of group.children) {
        if (isFolded) this.faces[child.id] = this.faces[group.id];
        if (child.isGroup) groups.push(child);
      }
    }
    for (const leaf of tree.leaves) {
      const node = this.faceOf(leaf);
      const sources = this.sources.get(node) ?? new Set();
      this.sources.set(node, sources);
      for (const input of leaf.inputs) {
        const source = this.faceOf(input);
        if (source === node || sources.has(source)) continue;
        sources.add(source);
        if (!this.users.get(source)?.push(node)) this.users.set(source, [node]);
      }
    }
    this.isMinor = minority(tree, byKernel);
    this.nodes = [...this.sources.keys()].filter((node) => !this.isTag(node));
  }

  /** The outermost folded group that holds an item, or else the item. */
  faceOf(item: Item): Item {
    return this.faces[item.id];
  }

  /** It stands beside each of its users, since long edges are what makes a drawing slow and hard to read. */
  isTag(node: Item): boolean {
    return this.isMinor(node) && this.users.has(node) && !node.isResult;
  }

  inputsOf(node: Item): Item[] {
    return isConstant(node) ? [] : [...(this.sources.get(node) ?? [])].filter((source) => !this.isTag(source));
  }

  tagsOf(node: Item): Item[] {
    return [...(this.sources.get(node) ?? [])].filter((source) => this.isTag(source));
  }

  usersOf(node: Item): Item[] {
    return this.users.get(node) ?? [];
  }

  /** The node at which to look for an item: a tag stands beside its user, and an open group ends in its last leaf. */
  nodeFor(item: Item): Item {
    let node = this.faceOf(item);
    while (!this.sources.has(node)) node = node.children[node.children.length - 1];
    while (this.isTag(node)) node = this.usersOf(node)[0];
    return node;
  }

  /** What a neighbourhood is around. A parameter is itself the centre, even where it is drawn beside each user. */
  centreFor(item: Item): Item {
    return item.opcode === "parameter" && this.faceOf(item) === item && this.isTag(item) ? item : this.nodeFor(item);
  }

  /** Where a view opens. The result is mostly a wide tuple, which tells nothing. */
  get start(): Item {
    const { leaves } = this.tree;
    const firstOf = (...opcodes: string[]) => leaves.find(({ opcode }) => opcodes.includes(opcode));
    return this.nodeFor(firstOf("dot", "convolution") ?? firstOf("custom-call", "reduce") ?? leaves[leaves.length - 1]);
  }

  /** The nodes within `radius` edges of the centre, and at most `most`. With no radius, as far as fills a screen. */
  around(centre: Item, radius: number | undefined, most: number): { shown: Set<Item>; radius: number } {
    const shown = new Set(this.isTag(centre) ? [] : [centre]);
    let [ring, reached] = [[centre], 0];
    while (ring.length && reached < (radius ?? WIDEST_RADIUS)) {
      const few = (side: Item[]) => MOST_NEIGHBOURS[!reached ? "ofCentre" : side.length > HUB ? "ofHubs" : "ofOthers"];
      // A radius that the user chose is kept to, as far as there is room.
      // So is the wish to see where a parameter goes.
      const wantsAll = radius || (!reached && centre.opcode === "parameter");
      const some = (side: Item[]) => side.filter((node) => !shown.has(node)).slice(0, wantsAll ? most : few(side));
      ring = [...new Set(ring.flatMap((node) => [...some(this.inputsOf(node)), ...some(this.usersOf(node))]))];
      if (!radius && reached && shown.size + ring.length > NEIGHBOURHOOD) break;
      ring = ring.slice(0, most - shown.size);
      for (const node of ring) shown.add(node);
      if (ring.length) reached++;
    }
    return { shown, radius: radius ?? Math.max(reached, 1) };
  }

  hasHiddenNeighbours(node: Item, shown: Set<Item>): boolean {
    return [...this.inputsOf(node), ...this.usersOf(node)].some((other) => !shown.has(other) && !this.isTag(other));
  }
}
