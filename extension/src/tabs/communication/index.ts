// What each device sends: the totals by axis and by kind, and then each collective, the costliest first.
import { type Child, fill, h, plural, refill } from "../../common/dom";
import { duration, size } from "../../common/units";
import type { SentBy, ShownCollective, ShownCommunication } from "../../data/generated";
import type { Session } from "../../data/session";
import { plainBar } from "../bars";
import { LineLinks } from "../lines";
import { remark, type Sheet, type Tab } from "../tab";
import css from "./communication.css";
import { collectiveTable, isLit } from "./table";

const ROWS_AT_A_TIME = 100;
const GIGA = 1e9;

type Filter = "along" | "kind";

interface Choices {
  /** In bytes a second, once the user has set it. */
  linkSpeed?: number;
  only: Partial<Record<Filter, string>>;
  most: number;
}

/** They outlive the tab, so that it opens as it was left. */
const chosen = new WeakMap<Session, Choices>();

const cost = ({ totalSeconds, seconds }: ShownCollective) => totalSeconds ?? seconds ?? 0;

function atSpeed({ rows, linkSpeed }: ShownCommunication, speed = linkSpeed): ShownCollective[] {
  if (speed === linkSpeed) return rows;
  const scaled = (seconds: number | null) => seconds && (seconds * linkSpeed) / speed;
  return rows
    .map((row) =>
      row.isEstimated ? { ...row, seconds: scaled(row.seconds), totalSeconds: scaled(row.totalSeconds) } : row,
    )
    .sort((a, b) => cost(b) - cost(a));
}

class Listing {
  private readonly headline = h("span", { class: "headline" });
  private readonly totals = h("div", { class: "sent-by" });
  private readonly table = h("div");
  private readonly head: HTMLElement;

  constructor(
    private readonly session: Session,
    private readonly found: ShownCommunication,
    private readonly lines: LineLinks,
    private readonly choices: Choices,
  ) {
    const hasEstimates = found.rows.some(({ isEstimated }) => isEstimated);
    this.head = h("header", {}, this.headline, hasEstimates && this.speedControl());
  }

  parts(): Child[] {
    const notes = ["Bytes are what one device sends each time, by the ring algorithm.", ...this.found.notes];
    this.update();
    return [h("div", { class: "communication" }, this.head, this.totals, this.table, remark(notes.join(" ")))];
  }

  private update(): void {
    const { session, found, choices } = this;
    const all = atSpeed(found, choices.linkSpeed);
    const passes = (row: ShownCollective) =>
      Object.entries(choices.only).every(([filter, name]) => row[filter as Filter] === name);
    const rows = all.filter(passes);
    let room = ROWS_AT_A_TIME; // for lit rows beyond the others
    const shown = rows.filter((row, index) => index < choices.most || (isLit(session, row) && room-- > 0));
    const more = () => {
      choices.most *= 3;
      this.update();
    };
    fill(this.headline, ...this.inAll(all));
    refill(
      this.totals,
      this.breakdown(found.mesh ? "By axis" : "By group", "along", found.byAxis),
      this.breakdown("By kind", "kind", found.byKind),
    );
    refill(
      this.table,
      collectiveTable(session, shown, this.lines, cost(all[0])),
      shown.length < all.length &&
        remark(
          `${shown.length.toLocaleString("en")} of ${plural(all.length, "collective")}. `,
          shown.length < rows.length && h("button", { class: "link", click: more }, "Show more"),
        ),
    );
  }

  private inAll(rows: ShownCollective[]): Child[] {
    const { total, whyNoTotal, devices, mesh } = this.found;
    const count = plural(rows.length, "collective") + (mesh && ` on ${mesh}`);
    if (total === null) return [h("b", {}, count), h("span", { class: "muted" }, `. No total: ${whyNoTotal}.`)];
    const estimated = rows.filter(({ isEstimated }) => isEstimated).length;
    const basis =
      estimated === 0 ? "measured (they may overlap)" : estimated < rows.length ? "partly estimated" : "estimated";
    const time = duration(rows.reduce((sum, row) => sum + (row.totalSeconds ?? 0), 0));
    const who = devices > 1 ? `each of ${plural(devices, "device")}` : "one device";
    return [
      h("b", {}, size(total)),
      ` sent by ${who} in a run`,
      h("span", { class: "muted" }, ` · ${count} · ${time} ${basis}`),
    ];
  }

  /** Each total narrows the table to its collectives. */
  private breakdown(label: string, filter: Filter, totals: SentBy[]): HTMLElement {
    const { only } = this.choices;
    const sum = totals.reduce((sum, [, bytes]) => sum + bytes, 0) || 1;
    const buttons = totals.map(([name, bytes, isPartial]) => {
      const click = () => {
        if (only[filter] === name) delete only[filter];
        else only[filter] = name;
        this.update();
      };
      const figure = isPartial && !bytes ? "unknown" : `${isPartial ? "≥ " : ""}${size(bytes)}`;
      const words = h("span", {}, h("span", { class: "long" }, name), h("b", {}, figure));
      const title = `List only these: ${name}`;
      return h("button", { "aria-pressed": only[filter] === name, title, click }, words, plainBar(bytes / sum));
    });
    return h("div", { role: "group", "aria-label": label }, h("span", { class: "muted" }, label), ...buttons);
  }

  private speedControl(): HTMLElement {
    const input = (): void => {
      const isValid = field.valueAsNumber > 0;
      field.ariaInvalid = String(!isValid);
      if (!isValid) return;
      this.choices.linkSpeed = field.valueAsNumber * GIGA;
      this.update();
    };
    const value = (this.choices.linkSpeed ?? this.found.linkSpeed) / GIGA;
    const field = h("input", { type: "number", min: 0, step: "any", value, input });
    const title = "What one device can send in a second. Times with ≈ are the bytes over this, and are not measured.";
    return h("label", { title }, "Link speed", field, "GB/s");
  }
}

async function fetchListing(session: Session): Promise<Listing | undefined> {
  const found = await session.ask("communication");
  const choices = chosen.get(session) ?? { only: {}, most: ROWS_AT_A_TIME };
  chosen.set(session, choices);
  return found.rows.length ? new Listing(session, found, await LineLinks.of(session, found.lines), choices) : undefined;
}

function open(sheet: Sheet): void {
  const load = () => (sheet.session.overview.hasCollectives ? fetchListing(sheet.session) : undefined);
  let listing = load();
  const draw = () => sheet.draw(async () => (await listing)?.parts() ?? [remark("This module has no collective.")]);
  sheet.onMeasured(() => {
    listing = load();
    draw();
  });
  sheet.on(["selection"], draw);
  draw();
}

export const communicationTab: Tab = { name: "Communication", css, open };
