// The sizes of the mesh, and a sweep over them. explorer/view/tabs/mesh.py answers.

import { type Child, fill, h, plural, refill, svg } from "../../common/dom";
import { size, work } from "../../common/units";
import type { MeshPoint, ShownMesh } from "../../data/generated";
import type { Session } from "../../data/session";
import { remark } from "../tab";
import { type Axis, axis, type Place, Plot } from "../timing/plot";

type Sizes = MeshPoint["mesh"];
const product = (sizes: number[]) => sizes.reduce((all, each) => all * each, 1);

function count(name: string, value: number): HTMLInputElement {
  return h("input", { type: "number", name, "aria-label": name, value, min: 1, max: 4096, required: true });
}

/** A logarithmic axis has no place for 0, so that gets one before the rest. Also gives where each value lies. */
function scale(title: string, values: number[]): [Axis, (value: number) => number] {
  const positive = values.some(Boolean) ? values.filter(Boolean) : [1];
  const [least, most] = [Math.min(...positive), Math.max(...positive)];
  const margin = Math.max(1.6, (most / least) ** (1 / 8));
  const plain = axis(title, least / margin, most * margin, size);
  if (!values.includes(0)) return [plain, (value) => value];
  const zero = plain.low / margin ** 2;
  const ticks = [zero, ...(values.some(Boolean) ? plain.ticks : [])];
  return [{ ...plain, low: zero, ticks, label: (tick) => size(tick === zero ? 0 : tick) }, (value) => value || zero];
}

export class MeshControls {
  readonly element = h("section", { class: "mesh" });
  private readonly trouble = h("pre", { class: "fault", role: "alert" });
  private readonly swept = h("div", { class: "timing" });
  private readonly names: string[];

  /** `changing` learns which control is about to replace the view. */
  constructor(
    private readonly session: Session,
    private readonly mesh: ShownMesh,
    private readonly targets: string[],
    private readonly changing: (control?: string) => void,
  ) {
    this.names = mesh.axes.map(([name]) => name);
    const forms = h("div", { class: "settings" }, ...this.sizesForm(), ...this.sweepForm());
    const notes = mesh.notes.map((note) => h("p", { class: "caveat" }, note));
    fill(this.element, forms, this.trouble, ...notes, this.swept);
    this.showSweep(mesh);
  }

  private form(title: string, button: string, submit: () => void, ...children: Child[]): Child[] {
    const go = h("button", { class: "outlined", name: button }, button);
    const form = h("form", { role: "group", "aria-label": title }, ...children, go);
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      submit();
    });
    return [h("span", { class: "title" }, title), form];
  }

  private sizesForm(): Child[] {
    const inputs = this.mesh.axes.map(([name, size]) => count(name, size));
    const values = () => inputs.map((input) => input.valueAsNumber);
    const total = h("output", { class: "muted" });
    const add = () => fill(total, product(values()) ? plural(product(values()), "device") : "");
    for (const input of inputs) input.addEventListener("input", add);
    add();
    const apply = () => this.show("Compile", Object.fromEntries(values().map((size, k) => [this.names[k], size])));
    return this.form("Mesh", "Compile", apply, ...inputs.map((input) => h("label", {}, input.name, input)), total);
  }

  private sweepForm(): Child[] {
    if (this.names.length < 2) return [];
    const devices = count("Devices", this.mesh.points[0]?.devices ?? product(this.mesh.axes.map(([, size]) => size)));
    const boxes = this.names.map((name) =>
      h("input", { type: "checkbox", "aria-label": `Split over ${name}`, checked: true }),
    );
    const sweep = () =>
      this.busy(async () => {
        const axes = this.names.filter((_, k) => boxes[k].checked);
        await this.session.ask("mesh-sweep", { devices: devices.valueAsNumber, axes });
        this.showSweep((await this.session.ask("mesh")) ?? this.mesh);
      });
    const over = this.names.length > 2 ? boxes.map((box, k) => h("label", {}, box, this.names[k])) : [];
    const words = h("label", {}, "Every split of", devices, over.length ? "devices over" : "devices");
    return this.form("Sweep", "Plot", sweep, words, ...over);
  }

  private show(control: string, mesh: Sizes): void {
    this.changing(control);
    this.busy(() => this.session.ask("what-if-change", { options: { mesh }, targets: this.targets }));
  }

  private async busy(act: () => Promise<unknown>): Promise<void> {
    if (this.element.ariaBusy) return;
    this.element.ariaBusy = "true";
    fill(this.trouble);
    await act().catch((error: Error) => {
      this.changing();
      fill(this.trouble, error.message);
    });
    this.element.ariaBusy = null;
  }

  private label = ({ mesh }: MeshPoint) => this.names.map((name) => mesh[name]).join(" × ");
  private isShown = ({ mesh }: MeshPoint) => this.mesh.axes.every(([name, size]) => mesh[name] === size);

  private showSweep({ points, sweepNotes }: ShownMesh): void {
    if (!points.length) return;
    const heads = [this.names.join(" × "), "Memory", "Sent", "Work", ""].map((text) => h("th", {}, text));
    const rows = points.map((point) => this.row(point));
    const table = h("table", { class: "figures" }, h("thead", {}, h("tr", {}, ...heads)), h("tbody", {}, ...rows));
    const words = h("div", {}, table, remark(sweepNotes.join(" ")));
    refill(this.swept, h("div", { class: "beside" }, words, this.plot(points)));
  }

  private row(point: MeshPoint): HTMLElement {
    const { peak, communication, flops, error, is_best } = point;
    const name = this.label(point);
    if (peak === null) return h("tr", {}, h("td", {}, name), h("td", { colspan: 4, class: "words muted" }, error));
    const click = () => this.isShown(point) || this.show(name, point.mesh);
    const button = h("button", { class: "link", name, title: "Show this mesh", click }, name);
    const sent = communication === null ? "unknown" : size(communication);
    const cells = [button, size(peak), sent, typeof flops === "number" ? work(flops) : "unknown"];
    const words = [is_best && "best", this.isShown(point) && "shown", error].filter(Boolean).join(", ");
    const last = h("td", { class: "words muted" }, words);
    return h("tr", { class: this.isShown(point) ? "lit" : undefined }, ...cells.map((cell) => h("td", {}, cell)), last);
  }

  private plot(points: MeshPoint[]): Child {
    const known = points.flatMap((point) =>
      point.peak === null || point.communication === null ? [] : { point, sent: point.communication, peak: point.peak },
    );
    if (!known.length) return null;
    const [across, x] = scale(
      "sent by a device in one run",
      known.map(({ sent }) => sent),
    );
    const [up, y] = scale(
      "memory of a device",
      known.map(({ peak }) => peak),
    );
    const plot = new Plot(across, up);
    const places = known.map(({ sent, peak }): Place => [x(sent), y(peak)]);
    const marks = known.map(({ point, sent, peak }, k) => {
      const kind = `point${point.is_best ? " best" : ""}${this.isShown(point) ? " lit" : ""}`;
      const title = svg("title", {}, `${this.label(point)}: ${size(peak)} of memory, ${size(sent)} sent`);
      const dot = svg("circle", { class: kind, cx: plot.x(places[k][0]), cy: plot.y(places[k][1]), r: 4.5 }, title);
      dot.addEventListener("click", () => this.isShown(point) || this.show(this.label(point), point.mesh));
      return dot;
    });
    const named: Place[] = [];
    const isApart = ([a, b]: Place, [c, d]: Place) =>
      Math.abs(plot.x(a) - plot.x(c)) > 44 || Math.abs(plot.y(b) - plot.y(d)) > 22;
    const rank = (k: number) => 2 * Number(this.isShown(known[k].point)) + Number(known[k].point.is_best);
    const labels = [...known.keys()]
      .toSorted((a, b) => rank(b) - rank(a))
      .flatMap((k) => {
        if (!named.every((other) => isApart(other, places[k]))) return [];
        named.push(places[k]);
        return plot.label(places[k], this.label(known[k].point).replaceAll(" ", ""), places.toSpliced(k, 1));
      });
    const drawn = plot.draw(
      "meshes",
      "Memory against bytes sent. The table has the same figures.",
      ...marks,
      ...labels,
    );
    return h("figure", {}, drawn, h("figcaption", {}, "● best  ○ others. Both axes are logarithmic."));
  }
}
