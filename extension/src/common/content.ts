/** What a pane can show. A new kind of pane is a new implementation of this. */
export interface Content {
  readonly element: HTMLElement;
  /** Its own controls, which stand in the pane's header. */
  readonly controls: HTMLElement;
  /** Called once the element is in the page. */
  attached(): void;
  destroy(): void;
  /** The line of the stage, from 1, on which the selection was made here. */
  readonly chosenLine?: number;
  /** Scrolls to a line of the stage, even a hidden one, and selects it as a click does. */
  choose?(line: number): void;
}
