// Questions about the text in an editor, for explorer/jupyter/server.py. Python counts code points, and editors UTF-16 units.

import { URLExt } from "@jupyterlab/coreutils";
import { type Kernel, ServerConnection } from "@jupyterlab/services";
import type { EditorAdvice } from "../data/generated";

/** As explorer/jupyter/editor.py has it. */
export const LONGEST_TEXT = 2_000_000;
const KERNEL_PATIENCE_MS = 1000;

export async function ask<Q extends keyof EditorAdvice>(
  question: Q,
  text: string,
  position = 0,
  kernel?: Kernel.IKernelConnection | null,
): Promise<EditorAdvice[Q]> {
  const settings = ServerConnection.makeSettings();
  const offset = [...text.slice(0, position)].length;
  const body = JSON.stringify({ text, offset, variables: await variables(text, kernel) });
  const url = URLExt.join(settings.baseUrl, "hlo-explorer", question);
  const response = await ServerConnection.makeRequest(url, { method: "POST", body }, settings);
  if (!response.ok) throw await ServerConnection.ResponseError.create(response);
  return response.json();
}

/** Turns Python's offsets in the text into the editor's. */
export function positions(text: string): (offset: number) => number {
  const characters = [...text];
  return (offset) => (characters.length === text.length ? offset : characters.slice(0, offset).join("").length);
}

/** The repr of each `$N` that an idle kernel has. */
async function variables(text: string, kernel?: Kernel.IKernelConnection | null): Promise<Record<string, string>> {
  const names = [...text.matchAll(/\$\{?([\p{L}_][\p{L}\d_]*)/gu)].map(([, name]) => name);
  if (!names.length || kernel?.status !== "idle") return {};
  // A NumPy integer has a repr that is no literal.
  const spelled = (name: string) => `${name}.tolist() if getattr(${name}, "ndim", 1) == 0 else ${name}`;
  const user_expressions = Object.fromEntries(names.map((name) => [name, spelled(name)]));
  const reply = await Promise.race([
    kernel.requestExecute({ code: "", silent: true, user_expressions }).done.catch(() => undefined),
    new Promise<undefined>((resolve) => setTimeout(resolve, KERNEL_PATIENCE_MS)),
  ]);
  const values = reply?.content.status === "ok" ? reply.content.user_expressions : {};
  const entries = Object.entries(values as Record<string, { data?: { "text/plain": string } }>);
  return Object.fromEntries(entries.flatMap(([name, { data }]) => (data ? [[name, data["text/plain"]]] : [])));
}
