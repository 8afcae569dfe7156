// Starts the viewer in a saved report, where every document is part of the page.
import type { ReportEntry } from "./data/generated";
import { start, unpack } from "./data/transport";

const packed: Record<string, ReportEntry> = JSON.parse(document.getElementById("documents")?.textContent ?? "{}");

async function read(key: string): Promise<string> {
  const entry = packed[key];
  if (!entry) throw new Error("This report does not hold this. Open the trace in a notebook to see it.");
  if (entry.data === undefined) throw new Error(entry.error);
  return unpack(entry.data);
}

read("about").then((about) =>
  start(
    document.body,
    { read, build: "", fillsPage: true, offersReport: false },
    { about: JSON.parse(about), notices: () => read("third-party-notices.txt"), ownsAddress: true },
  ),
);
