// The shapes of the API's answers about deciding on lessons.

import type { Detail, Lesson, Mention, Row } from "./types";

export const CUES = {
  on_code: ["On code", "An added line matches"],
  on_command: ["On command", "A shell command matches"],
  on_error: ["On error", "A command's output matches"],
  forbid: ["Forbid", "An added line that matches is wrong"],
  needs: ["Needs", "A change to its paths also changes such a file (globs)"],
  needs_run: ["Needs run", "After an edit of its paths, such a command passes"],
} as const;
export type Cue = keyof typeof CUES;
export const CUE_NAMES = Object.keys(CUES) as Cue[];

export type Related = Record<string, Mention & { pinned?: boolean }>;

export interface Curated extends Lesson, Record<Cue, string[]> {
  evidence: string[];
  would_replace: string | null;
  standings: Record<string, number>;
  last_finding: string | null;
  held_by: "file" | "check" | "room" | "nothing";
}

export interface Saved extends Curated {
  look_alikes: { text: string; relation: Pair["relation"] }[];
  warnings: string[];
}

export type CuratedRow = Row & Curated & { related: Related };
export type CuratedDetail = Detail &
  Curated & { related: Related; names: string[]; undoable: { id: string; action: string } | null };

export interface Decided {
  lessons: Curated[];
  decisions: string[];
}

export interface Pair {
  relation: "alike" | "duplicate" | "contradiction";
  older: Curated;
  newer: Curated;
}

export interface Hits {
  commits: number;
  met: number;
  samples: { commit: string; path: string; line: number | null; code: string }[];
}

export interface Forgotten {
  forgotten: string[];
  notice: string;
  adapters_deleted: number;
  derived: { kind: string; id: string; erased: boolean; advice: string }[];
}

/** What an action did. Unless it is plainly `good`, or can be undone, it stays until it is dismissed. */
export interface News {
  text: string;
  tone?: "good" | "warn" | "bad";
  /** The decisions that Undo takes back. */
  decisions?: string[];
  lesson?: string;
  /** Lead to the lesson's look-alikes. */
  compare?: boolean;
}
