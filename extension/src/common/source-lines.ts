// The lines of Python that instructions came from, in words.
import type { StageGraph } from "../data/generated";
import type { Session } from "../data/session";

/** The lines of one instruction, or of all that a fusion holds. */
export function placesOf(session: Session, id: number): string {
  const { lineages } = session;
  const parts = lineages.isFusion(id) ? [id, ...lineages.get(id).parents] : [id];
  const lines = parts.flatMap((part) => lineages.get(part).lines ?? []);
  return inWords(lines.length ? lines : inOlderOutputs(session, lineages.ancestors([id])));
}

/** The line of a graph's op, by its index in `places`. */
export function placeIn({ sources, places }: StageGraph, place: number): string {
  return sources ? inWords(sources[place]) : (places[place][0] ?? "");
}

function inOlderOutputs(session: Session, ids: Set<number>): (string | undefined)[] {
  const lines = session.pythonLines.filter((line) => line?.own.some((id) => ids.has(id)));
  const origins = lines.length ? [] : [...ids].map((id) => session.lineages.get(id)).filter((op) => !op.parents.length);
  return [...lines.map((line) => line?.place), ...origins.map((op) => op.source)];
}

/** Such as "model.py:14, 15, 22 · layers.py:7". */
function inWords(places: (string | undefined)[]): string {
  const parts = [...new Set(places)].flatMap((place) => {
    const [, file, number] = place?.match(/^(.*):(\d+)$/) ?? [];
    return file ? [{ file, number: Number(number) }] : [];
  });
  const numbers = (part: typeof parts) => part.map(({ number }) => number).sort((a, b) => a - b);
  const files = [...Map.groupBy(parts, ({ file }) => file)];
  return files.map(([file, part]) => `${file}:${numbers(part).join(", ")}`).join(" · ");
}
