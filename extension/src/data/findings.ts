// The findings of one view, which the toolbar, the Summary tab and the Python pane all show.
import type { ShownFinding, ShownReview } from "./generated";
import { whenMeasured } from "./host";
import type { Session } from "./session";

class Findings {
  /** Undefined until they are here, and in an output from before there were findings. */
  review?: ShownReview;
  /** The one whose remedy the What if tab is to apply as it opens. */
  toTry?: ShownFinding;
  /** Opens the list. */
  reveal = () => {};
  private answer?: Promise<ShownReview>;
  private readonly changes = new EventTarget();

  constructor(private readonly session: Session) {
    whenMeasured(session.host, session.open, () => {
      if (!this.answer) return;
      this.answer = undefined;
      this.fetch().catch(() => {});
    });
  }

  fetch(): Promise<ShownReview> {
    this.answer ??= this.session.ask("review").then((review) => {
      this.review = review;
      this.changes.dispatchEvent(new Event("change"));
      return review;
    });
    return this.answer;
  }

  watch(listener: () => void, until: AbortSignal): void {
    this.changes.addEventListener("change", listener, { signal: until });
  }

  /** Those of a line of Python, each with its number in the list. */
  at(place: string): [number, ShownFinding][] {
    return (this.review?.findings ?? []).flatMap((each, k) => (each.source === place ? [[k + 1, each]] : []));
  }
}

const ofSessions = new WeakMap<Session, Findings>();

export function findingsOf(session: Session): Findings {
  if (!ofSessions.has(session)) ofSessions.set(session, new Findings(session));
  return ofSessions.get(session) as Findings;
}
