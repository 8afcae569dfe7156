// The icon, and the styles of what stands outside the viewer's shadow root.
import { LabIcon } from "@jupyterlab/ui-components";
import { h } from "../common/dom";
import css from "./lab.css";

export const icon = new LabIcon({
  name: "hlo-explorer:graph",
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16"><g fill="none" stroke="#2a73d4" stroke-width="1.4">
    <path d="M4 5.5 7 10.5M12 5.5 9 10.5"/><rect x="1.5" y="2" width="5" height="3.5" rx="1"/>
    <rect x="9.5" y="2" width="5" height="3.5" rx="1"/><rect x="5" y="10.5" width="6" height="3.5" rx="1" fill="#2a73d4"/>
    </g></svg>`,
});

export function addStyles(): void {
  document.head.append(h("style", {}, css));
}
