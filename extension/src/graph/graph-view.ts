// An HLO stage as a Graphviz graph that folds, with search, a neighbourhood and colours.

import type { Content } from "../common/content";
import { fill, h, icon, iconButton, plural } from "../common/dom";
import { askWhy } from "../common/kernel-facts";
import { Popover } from "../common/popover";
import type { SourceLine, StageGraph } from "../data/generated";
import type { GraphSettings, Pose, Reach } from "../data/poses";
import type { Session } from "../data/session";
import { working } from "../data/working";
import { Camera, ZOOM_STEP } from "./camera";
import { Colours } from "./colour";
import { type Shape, sketch } from "./dot";
import { layOut } from "./layout";
import { Folded, firstOpen, READABLE } from "./neighbourhood";
import { type Gestures, Picture } from "./picture";
import { Search } from "./search";
import { Tip } from "./tip";
import { Forest, type Item, type Tree } from "./tree";

const RADII = [1, 2, 3, 4, 6, 8, 12, 20, 50];
/** Graphviz would not finish more. */
const MOST_NODES = 1500;
/** Past so many instructions, shardings would keep the kernel busy, and wait for a selection. */
const MOST_FOR_SHARDINGS = 10_000;

/** An item's name with those of the groups around it, which another compilation may have too. */
function pathOf(item: Item): string {
  return [item, ...item.ancestors()].map(({ name }) => name).join(" ");
}

export class GraphView implements Content, Gestures {
  private readonly frame = h("div", {
    class: "frame",
    tabindex: 0,
    role: "application",
    "aria-label":
      "Graph. The arrow keys select a node, Enter unfolds it, Backspace folds its group, the slash finds, and plus, minus and 0 zoom.",
  });
  private readonly caption = h("div", { class: "caption" });
  private readonly why = h("div", { class: "why" });
  private readonly chooser = h("select", { "aria-label": "Computation" });
  private readonly radius = h("select", { "aria-label": "Radius", title: "How many edges from the selection to draw" });
  private readonly camera = new Camera(this.frame);
  readonly element = h("div", { class: "drawing" });
  readonly controls = h("span", { class: "controls" });
  private readonly stopListening: () => void;
  private readonly forest: Forest;
  private readonly colours: Colours;
  private readonly search: Search;
  private readonly tip: Tip;
  private tree: Tree;
  private open: Set<Item>;
  /** The groups that were unfolded only to show the selection. They fold again when it moves on. */
  private ajar: Item[] = [];
  /** By their paths. Those that this graph lacks are kept for one that has them. */
  private unfolded: Record<string, boolean> = {};
  private reach: Reach = "auto";
  /** What the neighbourhood is around, and the keyboard moves from. */
  private cursor?: Item;
  private picture?: Picture;
  private drawing = new AbortController();
  /** The drawing has them. */
  private hasShardings = false;
  private scope?: [Item, SourceLine];

  constructor(
    private readonly session: Session,
    private readonly graph: StageGraph,
    /** It is the last HLO stage, whose instructions are kernels. */
    private readonly isFused: boolean,
  ) {
    this.forest = new Forest(graph, isFused);
    this.colours = new Colours(session, isFused, graph.extent, () => this.mark());
    this.search = new Search(session, graph, this);
    this.tip = new Tip(session, graph, this.colours);
    this.tree = this.forest.tree(0);
    this.open = firstOpen(this.tree, this.byKernel);
    for (const [index, { name }] of graph.computations.entries()) {
      if (!this.forest.isFused(index)) this.chooser.add(new Option(name));
    }
    this.chooser.addEventListener("change", () => {
      this.draw(this.enter(this.forest.tree(graph.computations.findIndex(({ name }) => name === this.chooser.value))));
    });
    this.radius.addEventListener("change", () => {
      this.reach = Number(this.radius.value) || (this.radius.value as Reach);
      this.draw(this.cursor);
    });
    const label = "Colour and radius";
    const options = new Popover(
      h("button", { class: "plain", title: label, "aria-label": label }, icon("options")),
      "menu",
      h("label", {}, "Colour by", this.colours.chooser),
      h("label", {}, "Radius", this.radius),
    );
    fill(
      this.controls,
      this.chooser.length > 1 && this.chooser,
      options.element,
      iconButton("search", "Find in this graph (/)", () => this.search.input.focus()),
    );
    fill(
      this.element,
      this.search.element,
      this.frame,
      this.why,
      h("div", { class: "key" }, this.colours.legend, this.caption),
      h(
        "div",
        { class: "zoom" },
        iconButton("plus", "Zoom in (+)", () => this.camera.zoom(ZOOM_STEP)),
        iconButton("minus", "Zoom out (−)", () => this.camera.zoom(1 / ZOOM_STEP)),
        iconButton("fit", "Fit (0)", () => this.camera.fit()),
      ),
      this.tip.element,
    );
    this.frame.addEventListener("keydown", (event) => this.press(event));
    for (const part of [this.element, this.controls]) part.addEventListener("keydown", (event) => this.find(event));
    for (const type of ["pointerdown", "wheel"])
      this.frame.addEventListener(type, () => this.point(), { passive: true });
    this.stopListening = session.listen((change) => {
      if (change.what === "heat") {
        this.colours.followHeat();
        this.mark();
      }
      if (change.what === "unfused" && isFused) {
        fill(this.why, askWhy(session));
        if (session.unfused.length) this.draw(this.cursor);
      }
      if (change.what === "shardings" && this.hasShardings !== session.shardings.has(graph.stage))
        this.draw(this.focus);
      if (change.what !== "selection") return;
      session.shardings.fetch(graph.stage);
      this.light();
      if (change.origin !== this) this.follow();
    });
  }

  attached({ graph, camera }: Pose = {}): void {
    fill(this.why, this.isFused && this.session.overview.reasonsWait && askWhy(this.session));
    if (graph) this.resume(graph);
    this.camera.resume(camera);
    const found = this.findSelection();
    // Only a graph that is taken over has a camera. Its selection is the old one, which the user may have folded away.
    const isPutAway = camera && found?.[1].ancestors().some((group) => this.unfolded[pathOf(group)] === false);
    this.draw(found && !isPutAway ? this.uncover(...found) : this.cursor);
  }

  pose(): Pose {
    const { by } = this.colours;
    const graph: GraphSettings = {
      computation: this.tree.top.name,
      unfolded: { ...this.unfolded },
      cursor: this.focus && pathOf(this.focus),
      reach: this.reach,
      query: this.search.input.value,
      estimate: by === "bytes" || by === "flops" ? by : undefined,
    };
    return { graph, camera: this.camera.sight };
  }

  destroy(): void {
    this.drawing.abort();
    this.stopListening();
    this.camera.destroy();
  }

  pick(item: Item, shape?: Shape): void {
    if (item.lineage === undefined)
      this.scope = [item, { place: item.name, number: 0, members: item.lineages(), own: [] }];
    this.cursor = item;
    this.session.select(item.lineage ?? (this.scope?.[1] as SourceLine), this);
    const element = shape?.form === "tag" ? undefined : this.picture?.elementOf(item);
    // A group stays where it is, since this click may be the first of two.
    if ((element?.classList.contains("frontier") && !item.isGroup) || this.hidesUsersOf(item)) this.draw(item);
    else if (element && shape) this.camera.reveal(element);
  }

  pickEdge(edge: Session["unfused"][number]): void {
    this.session.select(edge.producer, this, { edge });
  }

  toggle(item: Item): void {
    for (const group of this.ajar.splice(0)) this.unfolded[pathOf(group)] = true;
    if (item.opens !== undefined) this.draw(this.enter(this.forest.tree(item.opens)));
    else if (item.isGroup) {
      if (!this.open.delete(item)) this.open.add(item);
      this.unfolded[pathOf(item)] = this.open.has(item);
      this.draw(item);
    }
  }

  point(...at: Parameters<Gestures["point"]>): void {
    this.tip.show(...at);
  }

  searched(): void {
    this.picture?.flag("found", this.search.lineages);
  }

  leftSearch(): void {
    this.frame.focus({ preventScroll: true });
  }

  goTo(lineage: number): void {
    this.session.select(lineage, this.search);
  }

  private get byKernel(): boolean {
    return this.isFused && this.session.isXla;
  }

  /** The cursor, unless it is only where the picture starts by itself. */
  private get focus(): Item | undefined {
    return this.cursor === this.picture?.folded.start ? undefined : this.cursor;
  }

  private resume({ computation, unfolded, cursor, reach, query, estimate }: GraphSettings): void {
    const index = this.graph.computations.findIndex(({ name }) => name === computation);
    this.enter(this.forest.tree(Math.max(index, 0)));
    this.unfolded = { ...unfolded };
    for (const group of Object.keys(unfolded).length ? this.tree.items.filter(({ isGroup }) => isGroup) : []) {
      if (unfolded[pathOf(group)]) this.open.add(group);
      else if (pathOf(group) in unfolded) this.open.delete(group);
    }
    this.cursor = this.tree.items.find((item) => cursor?.startsWith(`${item.name} `) && pathOf(item) === cursor);
    this.reach = reach;
    this.colours.by = estimate ?? this.colours.by;
    this.search.set(query);
  }

  private enter(tree: Tree): undefined {
    if (tree !== this.tree) [this.tree, this.open, this.ajar] = [tree, firstOpen(tree, this.byKernel), []];
  }

  /** Unfolds the groups around an item. */
  private uncover(tree: Tree, item: Item): Item {
    this.enter(tree);
    for (const group of this.ajar) this.open.delete(group);
    this.ajar = item.ancestors().filter((group) => !this.open.has(group));
    for (const group of this.ajar) this.open.add(group);
    return item;
  }

  /** `excuse` says why a larger drawing was given up. */
  private async draw(focus?: Item, excuse?: string): Promise<void> {
    this.drawing.abort();
    this.drawing = new AbortController();
    const { signal } = this.drawing;
    const { session, tree } = this;
    this.cursor = focus;
    this.element.dataset.state = "drawing";
    if (!this.picture) fill(this.frame, h("p", { class: "message" }, working(session.host, "Laying out the graph…")));
    // What the selection lights in other panes is painted first.
    else await new Promise((resolve) => setTimeout(resolve, 20));
    if (signal.aborted) return;
    const folded = new Folded(tree, this.open, this.byKernel);
    const centre = focus ? folded.centreFor(focus) : folded.start;
    const { shown, radius } = this.part(folded, centre, excuse !== undefined);
    this.hasShardings = session.shardings.has(this.graph.stage);
    const shardingOf = ({ lineage }: Item) => session.shardings.of(lineage, this.graph.stage);
    const drawn = sketch(folded, shown, this.graph, this.isFused ? session.unfused : [], shardingOf, focus);
    const svg = await layOut(drawn.dot, session.host, signal).catch((error: Error) => error);
    if (signal.aborted) return;
    this.point();
    session.graphIsUp();
    if (session.overview.instructions <= MOST_FOR_SHARDINGS) session.shardings.fetch(this.graph.stage);
    if (svg instanceof Error) {
      if (!excuse && shown.size > 1) return this.draw(focus, `${svg.message} with ${plural(shown.size, "node")}`);
      this.picture = undefined;
      fill(this.frame, h("p", { class: "message" }, `${svg.message}. The text has the same instructions and links.`));
      this.element.dataset.state = "failed";
      return;
    }
    const picture = new Picture(session, svg, drawn, folded, shown, this);
    [this.picture, this.cursor] = [picture, focus ?? centre];
    fill(this.frame, svg);
    this.describe(folded, shown, centre, radius, excuse);
    this.light();
    this.mark();
    this.searched();
    const startsAtTop = !focus && radius === undefined && !this.byKernel;
    const aim = picture.elementOf(focus ?? centre) ?? picture.elementOf(centre);
    this.camera.show(svg, () => (startsAtTop ? picture.topmost : aim));
    this.element.dataset.state = "drawn";
  }

  /** With no radius, all is shown. */
  private part(folded: Folded, centre: Item, isLastResort: boolean): { shown: Set<Item>; radius?: number } {
    const { reach } = this;
    const { nodes } = folded;
    if (isLastResort) return folded.around(centre, 1, READABLE / 4);
    if (typeof reach === "number") return folded.around(centre, reach, MOST_NODES);
    const fits = nodes.length <= (reach === "all" ? MOST_NODES : READABLE);
    return fits ? { shown: new Set(nodes) } : folded.around(centre, undefined, READABLE);
  }

  /** Brings the controls and the caption up to date with a new drawing. */
  private describe({ nodes, tree }: Folded, shown: Set<Item>, centre: Item, radius?: number, excuse?: string): void {
    const computation = tree.top.name;
    if (![...this.chooser.options].some(({ value }) => value === computation))
      this.chooser.add(new Option(computation));
    this.chooser.value = computation;
    const isTooLarge = nodes.length > MOST_NODES;
    fill(
      this.radius,
      h("option", { value: "auto" }, "Automatic"),
      ...RADII.map((value) => h("option", { value }, plural(value, "edge"))),
      h("option", { value: "all", disabled: isTooLarge || undefined }, isTooLarge ? "All: too many" : "All nodes"),
    );
    this.radius.value = String(isTooLarge && this.reach === "all" ? "auto" : this.reach);
    const count = `${shown.size.toLocaleString("en")} of ${plural(nodes.length, "node")}`;
    const part = `${count}, within ${radius} of ${centre.name}.`;
    const hasFolded = [...shown].some((node) => node.isGroup);
    const whole = hasFolded
      ? `${plural(tree.top.size, "op")}, folded. Click a + to unfold.`
      : `${plural(nodes.length, "node")}.`;
    const words = shown.size < nodes.length ? `${part} Dashed ones lead on.` : whole;
    fill(this.caption, excuse ? `${excuse}. Shown instead: ${part}` : words);
  }

  private light(): void {
    this.picture?.light(this.scope?.[1] === this.session.selection?.choice ? this.scope?.[0] : undefined);
  }

  private mark(): void {
    this.element.classList.toggle("heated", this.colours.by !== "origin");
    this.picture?.mark(this.colours);
  }

  /** The item that stands best for the selection: itself, else a relative; and one that is drawn, if possible. */
  private findSelection(): [Tree, Item] | undefined {
    const { selection } = this.session;
    if (!selection) return undefined;
    const { choice, ancestors, descendants } = selection;
    for (const lineages of [typeof choice === "number" ? [choice] : [], [...ancestors, ...descendants]]) {
      const isExact = lineages[0] === choice && lineages.length === 1;
      const isHere = lineages.some((lineage) => this.tree.byLineage.has(lineage));
      const tree = isHere ? this.tree : this.forest.treeOf(lineages);
      if (!tree) continue;
      const items = lineages.flatMap((lineage) => tree.byLineage.get(lineage) ?? []).sort((a, b) => a.id - b.id);
      const wanted = items.map((item) => (this.byKernel && !isExact ? item.kernel : item));
      const drawn = new Set([...(this.picture?.shapes.keys() ?? [])].flatMap(({ items }) => items));
      return [tree, wanted.findLast((item) => drawn.has(item)) ?? wanted[wanted.length - 1]];
    }
    return undefined;
  }

  /** A parameter can be drawn beside one of its users while the others are out of the picture. */
  private hidesUsersOf(item: Item): boolean {
    const { picture } = this;
    if (item.opcode !== "parameter" || picture?.folded.tree !== this.tree) return false;
    return picture.folded.usersOf(item).some((user) => !picture.shapeOf(user));
  }

  private follow(): void {
    const found = this.findSelection();
    if (!found) return;
    const element = this.element.dataset.state === "drawn" && this.picture?.elementOf(found[1]);
    const staysCentred = typeof this.reach === "number" && found[1] !== this.cursor;
    if (element && !staysCentred && !this.hidesUsersOf(found[1])) {
      this.cursor = found[1];
      this.camera.reveal(element);
    } else this.draw(this.uncover(...found));
  }

  private find(event: KeyboardEvent): void {
    if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target === this.search.input) return;
    event.preventDefault();
    this.search.input.focus();
  }

  private press(event: KeyboardEvent): void {
    const { cursor } = this;
    const around = cursor && this.open.has(cursor) ? cursor : cursor?.parent;
    this.camera.press(event, {
      ArrowUp: () => this.move(0, -1),
      ArrowDown: () => this.move(0, 1),
      ArrowLeft: () => this.move(-1, 0),
      ArrowRight: () => this.move(1, 0),
      Enter: () => cursor && this.toggle(cursor),
      Backspace: () => around?.parent && this.toggle(around),
      n: () => this.search.step(1),
      N: () => this.search.step(-1),
    });
  }

  /** The first key selects the node that the view is on. */
  private move(dx: number, dy: number): void {
    const { picture, cursor } = this;
    if (!picture || !cursor || picture.folded.tree !== this.tree) return;
    const own = picture.shapeOf(cursor);
    const from = own ?? picture.shapeOf(picture.folded.nodeFor(cursor));
    if (!from) return;
    const to = own && picture.shapes.get(own)?.classList.contains("lit") ? picture.beside(own, dx, dy) : from;
    this.pick(to.items[0], to);
    const element = picture.shapes.get(to);
    if (element && to.form === "tag") this.camera.reveal(element);
  }
}
