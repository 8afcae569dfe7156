// One pane: a header that chooses the stage, and the stage in one of its forms.
import type { Content } from "../common/content";
import { choices, fill, h, iconButton, refill } from "../common/dom";
import { llvmDiff, stageDiff } from "../data/passes";
import type { Session } from "../data/session";
import type { NamedPlace } from "../data/state";
import { working } from "../data/working";
import { FlowView } from "../graph/control-flow-view";
import { GraphView } from "../graph/graph-view";
import { startLayout } from "../graph/layout";
import { DiffView } from "../text/diff-view";
import { RemarksView } from "../text/remarks";
import { TextView } from "../text/text-view";

export interface Place extends Omit<NamedPlace, "stage"> {
  stage: number;
}

const FORMS = { graph: "Graph", text: "Text", diff: "Diff", flow: "CFG", remarks: "Remarks" };

/** The last earlier stage in the same language. */
function stageBefore({ overview: { stages } }: Session, stage: number): number {
  const { kind, target } = stages[stage];
  return stages.findLastIndex((other, index) => index < stage && other.kind === kind && other.target === target);
}

function formsOf(session: Session, stage: number): Place["form"][] {
  const { drawable, kind } = session.overview.stages[stage];
  const offered = {
    graph: drawable,
    text: true,
    diff: stageBefore(session, stage) >= 0,
    flow: kind === "llvm",
    remarks: !session.isXla && ["llvm", "asm", "ptx"].includes(kind),
  };
  return (Object.keys(offered) as Place["form"][]).filter((form) => offered[form]);
}

export class Pane {
  private readonly chooser = h("select", { class: "stage-chooser", "aria-label": "Stage" });
  private readonly forms = h("span");
  private readonly controls = h("span", { class: "slot" });
  private readonly body = h("div", { class: "body" });
  readonly element = h("section", { class: "pane" });
  content?: Content;

  constructor(
    private readonly session: Session,
    public place: Place,
    private readonly owner: { moved(pane: Pane): void; close(pane: Pane): void },
  ) {
    const { stages, targets } = session.overview;
    for (const target of [null, ...targets]) {
      const options = stages.flatMap((stage, index) => {
        const detail = target && targets.length > 1 ? target : stage.took?.[1];
        const label = detail ? `${stage.title} · ${detail}` : stage.title;
        return stage.target === target ? [h("option", { value: index }, label)] : [];
      });
      if (options.length)
        this.chooser.append(
          h("optgroup", { label: target ?? (session.python < 0 ? "HLO" : "Python to HLO") }, ...options),
        );
    }
    this.chooser.addEventListener("change", () => {
      const stage = Number(this.chooser.value);
      this.show({ stage, form: this.place.form });
    });
    const close = iconButton("close", "Close this pane", () => owner.close(this));
    close.classList.add("close");
    this.element.append(h("header", {}, this.chooser, this.forms, this.controls, close), this.body);
  }

  /** A stage that lacks the wanted form shows as text. */
  async show(wanted: Place): Promise<void> {
    const { session } = this;
    const forms = formsOf(session, wanted.stage);
    const place: Place = forms.includes(wanted.form) ? { ...wanted } : { stage: wanted.stage, form: "text" };
    const { stage, form } = place;
    const info = session.overview.stages[stage];
    this.destroy();
    this.place = place;
    this.chooser.value = String(stage);
    Object.assign(this.element.dataset, { stage: info.name, target: info.target ?? "", form, state: "loading" });
    const options = forms.map((each): [Place["form"], string] => [each, FORMS[each]]);
    refill(this.forms, forms.length > 1 && choices("Form", options, form, (form) => this.show({ stage, form })));
    fill(this.controls);
    fill(this.body, h("p", { class: "message" }, working(session.host, `Making ${info.title}…`)));
    this.owner.moved(this);
    try {
      const make = await this.fetch(place);
      if (this.place !== place) return;
      const content = make();
      this.content = content;
      fill(this.controls, content.controls);
      fill(this.body, content.element);
      content.attached(session.poses.enter(this.key, () => content.pose()));
      this.element.dataset.state = "shown";
    } catch (error) {
      if (this.place !== place) return;
      fill(this.body, h("pre", { class: "message" }, (error as Error).message));
      this.element.dataset.state = "failed";
    }
  }

  /** Of its pose. The two compilers have stages of one name, with little else in common. */
  private get key(): string {
    const { compiler, stages } = this.session.overview;
    const { stage, form, run } = this.place;
    return [compiler, stages[stage].name, stages[stage].target, form, run?.kernel, run?.index].join();
  }

  /** Gives what makes the content, since the pane may have moved on by the time that its data is here. */
  private async fetch({ stage, form, run }: Place): Promise<() => Content> {
    const { session } = this;
    const { stages } = session.overview;
    const { name, kind, target, title } = stages[stage];
    if (form === "graph") {
      startLayout(session.host).catch(() => undefined); // the layout itself will say what is wrong
      // Where they come quickly, the graph is spared a second layout.
      const shardings = !(session.isLarge && session.isLive) && session.shardings.fetch(name);
      const [graph] = await Promise.all([session.graph(stage), shardings]);
      return () => new GraphView(session, graph, name === "fusion");
    }
    if (form === "diff") {
      const rows = await (run ? llvmDiff(session, target as string, run.kernel, run.index) : stageDiff(session, stage));
      const caption = run ? `${run.name} on ${run.kernel}` : `${stages[stageBefore(session, stage)].title} → ${title}`;
      return () => new DiffView(session, rows, kind, caption);
    }
    const lines = await session.lines(stage);
    const openText = (line: number) => this.show({ stage, form: "text" }).then(() => this.content?.choose?.(line));
    if (form === "flow") return () => new FlowView(session, lines, openText);
    return () => new (form === "remarks" ? RemarksView : TextView)(session, stage, lines);
  }

  destroy(): void {
    // A new identity for the place, so that a stage that is still on its way is dropped.
    this.place = { ...this.place };
    if (this.content) this.session.poses.leave(this.key);
    this.content?.destroy();
    this.content = undefined;
  }
}
