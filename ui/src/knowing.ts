// The shapes of the API's answers about what an agent knows, and whether it is right.

import type { Curated, CuratedRow } from "./curation";
import type { Mention } from "./types";

export interface InLine {
  id: string;
  text: string;
  tokens: number;
}

export interface Brief {
  lessons: (Curated & { vouched: boolean })[];
  remarks: Record<string, string[]>;
  text: string;
  tokens: number;
  budget: number;
  left_out: number;
  waiting: string[];
  loaded: number;
  holdout: boolean;
  next_in: InLine[];
  run_out: number;
  next_out: InLine[];
  clients: string[];
}

export type Fate = "kept" | "caught" | "overruled";
export type Stretch = Record<Fate, number> & Record<"since" | "until" | "first" | "last", string>;

export interface Finding {
  fate: Fate;
  commit: string;
  pull_request: number | null;
  where: string;
  code?: string;
}

export interface Check extends Mention {
  approved: boolean;
  reminds: boolean;
  testable: boolean;
  caught: number;
  overruled: number;
  sentence: string;
  course: Stretch[];
  findings: Finding[];
}

export interface Tested {
  id: string;
  sentence: string;
  verdict: "stays" | "reminds" | "goes" | "untested";
  untestable: string[];
  course: Stretch[];
  findings: (Omit<Finding, "where"> & { path: string; line: number | null })[];
}

export interface Backtest {
  changes: number;
  drafts_unseen: number;
  lessons: Tested[];
}

export interface Proposals {
  lessons: CuratedRow[];
  suspect: Record<string, string>;
  removals: { id: string; text: string; evidence: string[] }[];
}
