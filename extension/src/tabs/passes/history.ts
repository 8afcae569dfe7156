// Which pass and rule made the selection, or removed it.
import { type Child, h } from "../../common/dom";
import type { NumberedOp, PassChange } from "../../data/generated";
import type { Session } from "../../data/session";

const MOST_NAMES = 4;

/** As `history` in explorer/answers/passes/history.py picks them. */
export function ofSelection({ selection }: Session, rewrites: PassChange[]): PassChange[] {
  const isRelated = ([, , lineage]: NumberedOp) => selection?.has(lineage);
  return rewrites.flatMap(([stage, action, rule, old, made]): PassChange[] => {
    const own = old.filter(isRelated);
    const counts = own.length > 0 || (action !== "fused" && made.some(isRelated));
    return counts ? [[stage, action, rule, own.length ? own : old, made]] : [];
  });
}

function names(session: Session, ops: NumberedOp[]): Child[] {
  const shown = ops.slice(0, MOST_NAMES).flatMap(([name, opcode, lineage], index) => {
    const says = opcode && !name.replaceAll("_", "-").includes(opcode);
    return [
      index > 0 && ", ",
      h("button", { class: "link", click: () => session.select(lineage) }, h("code", {}, name)),
      says && h("span", { class: "muted" }, ` (${opcode})`),
    ];
  });
  return [...shown, ops.length > MOST_NAMES && ` and ${ops.length - MOST_NAMES} more`];
}

export function inWords(session: Session, [, action, , old, made]: PassChange): Child[] {
  const [before, after] = [names(session, old), names(session, made)];
  if (action === "removed") return ["Removed ", ...before];
  if (action === "fused") return ["Fused ", ...before, " into ", ...after];
  if (action === "made") return ["Made ", ...after, old.length > 0 && " from ", ...before];
  if (made.length === 1 && made[0][0] === old[0][0]) return ["Rewrote ", ...before];
  return ["Replaced ", ...before, " by ", ...after];
}
