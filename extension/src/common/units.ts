// Figures and names as a person reads them.

function scaled(amount: number, units: string[]): string {
  let step = 0;
  while (step < units.length - 1 && amount / 1000 ** step >= 999.5) step++;
  return `${Number((amount / 1000 ** step).toPrecision(3))} ${units[step]}`;
}

const counted = (unit: string) => (amount: number) =>
  scaled(
    amount,
    ["", "k", "M", "G", "T", "P"].map((prefix) => prefix + unit),
  );

export const duration = (seconds: number) => scaled(seconds * 1e9, ["ns", "µs", "ms", "s"]);
export const work = counted("FLOP");
export const size = counted("B");
export const flopRate = counted("FLOP/s");
export const byteRate = counted("B/s");

export function percent(share: number): string {
  return share < 0.01 ? "<1%" : `${Math.round(100 * share)}%`;
}

export function shortTarget(target: string): string {
  return target.replace(/^(cuda|cpu):/, "");
}
