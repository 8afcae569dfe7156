// What an output keeps in its notebook. explorer/view/stored.py writes it. Every version so far must stay readable.
import type { Bundle } from "../data/generated";
import type { Host } from "../data/host";
import { unpack } from "../data/transport";
import type { Channel } from "./channel";
import { BUILD, ownFile } from "./scripts";

export const MIME = "application/vnd.hlo-explorer+json";
export const VERSION = 1;
const FIRST_WAIT_MS = 400;
const QUIET_MS = 1500;

export async function storedHost(documents: string, fillsPage: boolean): Promise<Host> {
  const lines = (await unpack(documents)).trimEnd().split("\n");
  const entries = lines.map((line): { key: string; document?: unknown; error?: string } => JSON.parse(line));
  const byKey = new Map(entries.map((entry) => [entry.key, entry]));
  const read = async (key: string) => {
    if (key.endsWith(".js")) return ownFile(key);
    const { document, error } = byKey.get(key) ?? {};
    if (document !== undefined) return JSON.stringify(document);
    const lacking = key === "unfused" ? "The reasons for not fusing were" : "This was";
    throw new Error(error ?? `${lacking} not stored with the notebook. Run the cell to see it.`);
  };
  return { read, build: BUILD, fillsPage, offersReport: false };
}

/** Fetches the stored part in steps, whenever the view has been left alone for a moment and has more to keep. */
export function keepStoring(channel: Channel, keep: (bundle: Bundle) => void): void {
  let timer = 0;
  let wait = FIRST_WAIT_MS;
  let isAsking = false;
  const later = () => {
    clearTimeout(timer);
    timer = setTimeout(step, wait);
  };
  const step = async () => {
    if (isAsking || channel.open.aborted) return;
    isAsking = true;
    // The kernel shows a failure of its own, and the next activity tries again.
    const reply = await channel.ask({ action: "store" }).then(JSON.parse, () => "unchanged");
    isAsking = false;
    if (reply === "more") return step();
    if (reply === "unchanged") return;
    if (reply !== "later") {
      keep(reply);
      wait = QUIET_MS;
    }
    later();
  };
  channel.onActivity = later;
  later();
}
