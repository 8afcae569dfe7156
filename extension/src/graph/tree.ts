// One computation as a tree that folds: scopes, fusions and called computations are groups, and ops are its leaves.
import type { GraphOp, OpKind, StageGraph } from "../data/generated";

const CALLS = ["fusion", "call", "while", "conditional"];
/** A computation with several callers is copied into each only if it is this small. */
const SMALL_COMPUTATION = 60;
/** Among no more ops than these, the boxes of fusions need no boxes of scopes around them. */
const FEW_KERNELS = 40;
const DEEPEST = 24;

export class Item {
  parent?: Item;
  /** Only a group has any. */
  children: Item[] = [];
  /** Of a leaf: the leaves that it reads. */
  inputs: Item[] = [];
  /** The computation that it calls, if that is not inside it. */
  opens?: number;
  /** It gives the result of the whole tree. */
  isResult = false;
  /** The leaves under it. */
  size = 1;
  /** Of all the times that it runs. Null where they cannot be counted. */
  flops: number | null = null;
  bytes: number | null = null;
  /** The figures that leave out a part which cannot be counted. */
  readonly partial = { flops: false, bytes: false };
  /** How often it runs, if every branch around it is taken. */
  times = 1;
  /** In a loop of unknown length, `times` and the figures are for one step of that. */
  isPerStep = false;

  /** A scope has no op. */
  constructor(
    readonly id: number,
    public name: string,
    readonly op?: GraphOp,
    readonly kind?: OpKind,
  ) {}

  get lineage(): number | undefined {
    return this.op?.[1];
  }

  get opcode(): string {
    return this.kind?.[0] ?? "scope";
  }

  get isGroup(): boolean {
    return this.children.length > 0;
  }

  /** The fusion that holds it, or else itself. */
  get kernel(): Item {
    return this.parent?.opcode === "fusion" ? this.parent.kernel : this;
  }

  /** Innermost first, the top of the tree too. */
  ancestors(): Item[] {
    const found = [];
    for (let group = this.parent; group; group = group.parent) found.push(group);
    return found;
  }

  /** Itself and all under it. */
  contents(): Item[] {
    const found: Item[] = [this];
    for (const item of found) for (const child of item.children) found.push(child);
    return found;
  }

  lineages(): number[] {
    return this.contents().flatMap(({ lineage }) => lineage ?? []);
  }
}

/** The trees of one stage, each built when it is first shown. */
export class Forest {
  /** For each computation: the ops that call it, and the computations that those stand in. */
  private readonly callers: [opcode: string, computation: number][][];
  private readonly trees = new Map<number, Tree>();
  private readonly homes = new Map<number, number>();
  readonly size: number = 0;

  constructor(
    readonly graph: StageGraph,
    readonly hasKernels: boolean,
  ) {
    this.callers = graph.computations.map(() => []);
    for (const [computation, { ops }] of graph.computations.entries()) {
      this.size += ops.length;
      for (const [, lineage, kind, , , , called] of ops) {
        if (!this.homes.has(lineage)) this.homes.set(lineage, computation);
        for (const callee of called ?? []) this.callers[callee].push([graph.kinds[kind][0], computation]);
      }
    }
  }

  tree(computation: number): Tree {
    if (!this.trees.has(computation)) this.trees.set(computation, new Tree(this, computation));
    return this.trees.get(computation) as Tree;
  }

  isFused(computation: number): boolean {
    return this.callers[computation][0]?.[0] === "fusion";
  }

  fitsInCaller(computation: number): boolean {
    return (
      this.callers[computation].length === 1 || this.graph.computations[computation].ops.length <= SMALL_COMPUTATION
    );
  }

  /** The widest tree that holds the first of these instructions that the stage has. */
  treeOf(lineages: number[]): Tree | undefined {
    const lineage = lineages.find((lineage) => this.homes.has(lineage)) ?? -1;
    const home = this.homes.get(lineage);
    if (home === undefined) return undefined;
    const chain = [home];
    for (const computation of chain) {
      const [opcode, caller] = this.callers[computation][0] ?? [];
      if (CALLS.includes(opcode) && this.fitsInCaller(computation) && chain.length < DEEPEST) chain.push(caller);
    }
    return this.tree(chain.findLast((computation) => this.tree(computation).byLineage.has(lineage)) ?? home);
  }
}

export class Tree {
  readonly items: Item[] = [];
  /** Each follows those that it reads. */
  readonly leaves: Item[] = [];
  readonly byLineage = new Map<number, Item[]>();
  readonly top: Item;

  constructor(
    private readonly forest: Forest,
    readonly computation: number,
  ) {
    this.top = this.make(forest.graph.computations[computation].name);
    const { runs } = forest.graph.computations[computation];
    [this.top.times, this.top.isPerStep] = [runs ?? 1, typeof runs !== "number" && computation > 0];
    for (const result of this.fill(this.top, computation, 0)) result.isResult = result.kernel.isResult = true;
    tidy(this.top);
  }

  private make(name: string, parent?: Item, op?: GraphOp): Item {
    const item = new Item(this.items.length, name, op, op && this.forest.graph.kinds[op[2]]);
    this.items.push(item);
    item.parent = parent;
    if (parent) [item.times, item.isPerStep] = [parent.times, parent.isPerStep];
    parent?.children.push(item);
    if (op && !this.byLineage.get(op[1])?.push(item)) this.byLineage.set(op[1], [item]);
    return item;
  }

  /** Puts a computation into a group, and gives the leaves that make its result. */
  private fill(group: Item, computation: number, depth: number, operands: Item[][] = []): Item[] {
    const { ops, parameters, root } = this.forest.graph.computations[computation];
    const isFused = group.opcode === "fusion";
    const given = new Map(operands.length ? parameters.map((position, k) => [position, operands[k] ?? []]) : []);
    const isPlain = isFused || (this.forest.hasKernels && ops.length <= FEW_KERNELS);
    const scopes = isPlain ? [] : this.scopes(group, ops);
    const values: Item[][] = [];
    for (const [position, op] of ops.entries()) {
      const argument = given.get(position);
      if (isFused && argument && position !== root) values.push(argument);
      else {
        const inputs = argument ? [argument] : op[3].map((input) => values[input]);
        values.push(this.place(this.make(op[0], scopes[position] ?? group, op), inputs, depth));
      }
    }
    return values[root];
  }

  private place(item: Item, operands: Item[][], depth: number): Item[] {
    const { forest } = this;
    const called = item.op?.[6];
    const hasRoom = depth < DEEPEST && this.items.length < 3 * forest.size + 5000;
    if (!called || !CALLS.includes(item.opcode) || !hasRoom || !called.every((callee) => forest.fitsInCaller(callee))) {
      item.inputs = operands.length === 1 ? operands[0] : operands.flat();
      item.opens = called?.at(-1);
      this.leaves.push(item);
      return [item];
    }
    if (item.opcode === "fusion" || item.opcode === "call") return this.fill(item, called[0], depth + 1, operands);
    const results = called.map((callee, k) => {
      const part = this.make(forest.graph.computations[callee].name, item);
      if (item.opcode === "while") repeat(part, item.kind?.[9], k < called.length - 1);
      const taken = item.opcode === "while" ? operands : [operands.filter((_, n) => n === 0 || n === k + 1).flat()];
      return this.fill(part, callee, depth + 1, taken);
    });
    return item.opcode === "while" ? results[results.length - 1] : results.flat();
  }

  /** The group of each op. One with no scope, such as a weight, joins the innermost that holds all of its users. */
  private scopes(group: Item, ops: GraphOp[]): Item[] {
    const byPath = new Map<string, Item>();
    const byNumber = new Map<number, Item>();
    const scopeOf = (number: number) => {
      let scope = group;
      for (const name of this.forest.graph.scopes[number].slice(0, DEEPEST)) {
        const path = `${scope.id}/${name}`;
        scope = byPath.get(path) ?? this.make(name, scope);
        byPath.set(path, scope);
      }
      byNumber.set(number, scope);
      return scope;
    };
    const scopes = ops.map((op) => byNumber.get(op[4]) ?? scopeOf(op[4]));
    const opcodeAt = (position: number) => this.forest.graph.kinds[ops[position]?.[2]]?.[0];
    for (const [position, [, , , [input]]] of ops.entries()) {
      // The results of one kernel stay together, or their scopes would feed each other.
      if (opcodeAt(position) === "get-tuple-element" && opcodeAt(input) === "fusion") scopes[position] = scopes[input];
    }
    const ofUsers: (Item | undefined)[] = ops.map(() => undefined);
    for (let position = ops.length - 1; position >= 0; position--) {
      if (scopes[position] === group) scopes[position] = ofUsers[position] ?? group;
      for (const input of ops[position][3])
        ofUsers[input] = common(scopes[position], ofUsers[input] ?? scopes[position]);
    }
    return scopes;
  }
}

/** A loop's test runs once more than its body. */
function repeat(part: Item, trips: number | null | undefined, isTest: boolean): void {
  if (typeof trips === "number") part.times *= trips + Number(isTest);
  else [part.times, part.isPerStep] = [1, true];
}

/** The innermost scope that holds both. A scope is made after those around it. */
function common(first: Item, second: Item): Item {
  let [a, b] = [first, second];
  while (a !== b) {
    if (a.id > b.id) a = a.parent as Item;
    else b = b.parent as Item;
  }
  return a;
}

/** Drops the scopes that part nothing from anything, and adds up what each group holds. */
function tidy(item: Item): void {
  const inAll = (amount?: number | null) => (typeof amount === "number" ? amount * item.times : null);
  [item.flops, item.bytes] = [inAll(item.kind?.[5]), inAll(item.kind?.[6])];
  if (!item.isGroup) return;
  const isPart = (child: Item) => child.opcode !== "parameter" && child.opcode !== "tuple";
  for (;;) {
    const parts = item.children.filter(isPart);
    const [only] = parts;
    if (parts.length !== 1 || only.op || (item.op && item.opcode !== "call")) break;
    if (!item.op && item.parent?.opcode === "scope") item.name += `/${only.name}`;
    item.children = item.children.flatMap((child) => (child === only ? only.children : child));
  }
  item.children = item.children.map((child) => {
    tidy(child);
    return !child.op && child.children.length === 1 ? child.children[0] : child;
  });
  item.size = 0;
  for (const child of item.children) {
    child.parent = item;
    item.size += child.size;
  }
  if (item.op && item.opcode !== "call") return;
  for (const figure of ["flops", "bytes"] as const) {
    item[figure] = item.children.reduce((sum, child) => sum + (child[figure] ?? 0), 0);
    item.partial[figure] = item.children.some((child) => child[figure] === null || child.partial[figure]);
  }
}
