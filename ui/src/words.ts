import type { Cost, Need } from "./types";

export const short = (id: string) => id.slice(0, 8);
export const number = (value: number) => value.toLocaleString("en");
export const count = (value: number, noun: string) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (share: number) => `${Math.round(share * 100)}%`;
export const signed = (change: number) =>
  `${change > 0 ? "+" : "−"}${Math.abs(change).toFixed(Math.abs(change) < 0.01 ? 3 : 2)}`;

/** Rounded up to a tenth, so that a cost never reads as none. */
export const minutes = (seconds: number) => number(Math.ceil(seconds / 6) / 10);

export function tokensOf({ tokens, uncounted }: Cost): string {
  if (!uncounted) return number(tokens);
  return tokens ? `over ${number(tokens)}` : "not recorded";
}

export function secondsOf({ seconds, untimed }: Cost): string {
  if (!seconds) return untimed ? "not recorded" : "none counted";
  const places = [seconds.ci && `${number(seconds.ci)} s in CI`, seconds.local && `${number(seconds.local)} s locally`];
  return places.filter(Boolean).join(" and ") || "0 s";
}

const DATES = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeZone: "UTC" });

export function date(moment: string | null): string {
  const parsed = Date.parse(moment?.slice(0, 10) ?? "");
  return Number.isNaN(parsed) ? "Never" : DATES.format(parsed);
}

/** Spell out what an agent would read and a reviewer would not see. */
export function unhidden(text: string): string {
  const invisible = /[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff\u{e0000}-\u{e007f}]/gu;
  return text.replace(invisible, (letter) => `\\u{${letter.codePointAt(0)?.toString(16)}}`);
}

export const NEEDS: Record<Need, string> = {
  held: "Held",
  proposed: "Proposed",
  contradicts: "Contradicting",
  disputed: "Disputed",
  stale: "Stale",
  overwrote: "Edited twice",
  empty: "Out of energy",
  starving: "About to starve",
  unrelated: "Often unrelated",
  overruled: "Often overruled",
  unapproved: "Check to approve",
};
