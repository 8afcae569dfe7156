// The extension's own copy of the viewer, which needs no kernel.
import { PageConfig, URLExt } from "@jupyterlab/coreutils";

/** build.js fills this in, as explorer/view/assets.py reckons it. */
declare const VIEWER_BUILD: string;
export const BUILD = VIEWER_BUILD;

export async function ownFile(name: string): Promise<string> {
  const url = URLExt.join(PageConfig.getOption("fullLabextensionsUrl"), "hlo-explorer/static", name);
  const response = await fetch(`${url}?v=${BUILD}`);
  if (!response.ok) throw new Error(`HLO Explorer could not load ${name}: ${response.statusText}`);
  return response.text();
}
