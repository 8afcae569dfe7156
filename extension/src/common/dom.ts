// Elements are built from nodes and text, never from markup, so that a user's text stays text.

export type Child = Node | string | false | null | undefined;
type Attributes = Record<string, string | number | boolean | undefined | (() => void)>;

export function fill(parent: Element, ...children: Child[]): void {
  parent.replaceChildren(...children.filter((child): child is Node | string => Boolean(child)));
}

/** An attribute whose value is a function listens to the event of that name. */
export function h<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  attributes: Attributes = {},
  ...children: Child[]
): HTMLElementTagNameMap[K] {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined) element.setAttribute(name, String(value));
  }
  fill(element, ...children);
  return element;
}

export function svg(tag: string, attributes: Record<string, string | number> = {}, ...children: Child[]): SVGElement {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag) as SVGElement;
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  fill(element, ...children);
  return element;
}

const ICONS = {
  run: "M4.5 2.5v11l9-5.5z",
  heat: "M2.5 3.5h11M2.5 8h4M2.5 12.5h7.5",
  download: "M8 2v8M4.5 7 8 10.5 11.5 7M3 13.5h10",
  more: "M2.5 8h.01M8 8h.01M13.5 8h.01",
  note: "M8 1.5a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13M8 7.5v4M8 4.8h.01",
  options: "M2 5h12M2 11h12M5.5 3v4M10.5 9v4",
  maximise: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  restore: "M6 2.5V6H2.5M13.5 6H10V2.5M10 13.5V10h3.5M2.5 10H6v3.5",
  close: "M4 4l8 8M12 4l-8 8",
  up: "M4 10l4-4 4 4",
  down: "M4 6l4 4 4-4",
  plus: "M3.5 8h9M8 3.5v9",
  minus: "M3.5 8h9",
  fit: "M2.5 2.5h11v11h-11zM6 6h4v4H6z",
  search: "M10.5 10.5 14 14M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9",
};

export function icon(name: keyof typeof ICONS): SVGElement {
  return svg("svg", { viewBox: "0 0 16 16", class: `icon icon-${name}` }, svg("path", { d: ICONS[name] }));
}

export function iconButton(name: keyof typeof ICONS, label: string, click: () => void): HTMLButtonElement {
  return h("button", { class: "plain", title: label, "aria-label": label, click }, icon(name));
}

/** Buttons of which one is pressed. */
export function choices<T>(label: string, options: [T, Child][], chosen: T, choose: (value: T) => void): HTMLElement {
  const buttons = options.map(([value, text]) =>
    h("button", { "aria-pressed": value === chosen, click: () => choose(value) }, text),
  );
  return h("span", { class: "choices", role: "group", "aria-label": label }, ...buttons);
}

/** Replaces the children, and gives the focus back to the control that stands where the focused one stood. */
export function refill(parent: Element, ...children: Child[]): void {
  const controls = () => [...parent.querySelectorAll<HTMLElement>("button, select")];
  const focused = controls().findIndex((control) => control.matches(":focus"));
  fill(parent, ...children);
  controls()[focused]?.focus({ preventScroll: true });
}

/** What stands between backticks becomes code. */
export function withCode(sentence: string): Child[] {
  return sentence.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));
}

export function plural(count: number, one: string, many = `${one}s`): string {
  return `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
}
