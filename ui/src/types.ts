// The shapes of the JSON API, as far as the dashboard reads them.

export const KINDS = ["fact", "decision", "correction", "state", "event", "preference", "identity"];

export type Need =
  | "held"
  | "proposed"
  | "contradicts"
  | "disputed"
  | "stale"
  | "overwrote"
  | "empty"
  | "starving"
  | "unrelated"
  | "overruled"
  | "unapproved";

export interface Status {
  name: string;
  remote: string | null;
  folder: string;
  read_only: boolean;
  edition: string;
  exported: string | null;
  without_trials?: boolean;
}

export interface Mention {
  id: string;
  text: string;
  status: string;
}

export interface Lesson extends Mention {
  when: string | null;
  kind: string;
  paths: string[];
  origin: string;
  source: string | null;
  energy: number;
  pinned: boolean;
  reason: string;
  ticks_left: number | null;
  created: string;
  last_seen: string | null;
  last_confirmed: string | null;
  tasks: number;
  broke: number;
  successor: string | null;
  replaces: string | null;
  flags: { kind: Need; reason: string; other: string | null }[];
  draft: boolean;
  duplicate?: boolean;
}

export interface Row extends Lesson {
  spark: number[];
  attention: Need[];
  changed: string;
}

export interface Step {
  at: string;
  tick: number;
  record: string;
  cause: string;
  change: number;
  energy: number;
  reason: string;
}

export interface Detail extends Lesson {
  history: Step[];
  versions: string[];
  absorbed: string[];
  notes: { id: string; at: string; text: string; origin: string }[];
  tasks_behind: string[];
  other_tasks: number;
  other_broke: number;
  related: Record<string, Mention>;
}

export interface Task {
  id: string;
  name: string;
  status: string;
  at: string;
  tickets: string[];
  aliases: string[];
  outcomes: string[];
  root: string;
  base: string;
  head: string | null;
  fingerprint: string;
  by: string | null;
  run: string | null;
  pull_request: string | null;
  reason: string | null;
  accepted: boolean | null;
  withheld: number;
  could_break: number | null;
  amends: string | null;
  reports: string[];
  changed: string[];
  cases: Record<string, { count: number; ids: string[] }>;
  lessons: Stake[];
  summary: string;
  cost: Cost;
  attempt: { at: string; head: string } | null;
}

export interface Stake extends Record<"share" | "change" | "due" | "blame" | "rest" | "weight", number> {
  lesson: Mention;
  standing: string | null;
  where: string | null;
  sights: string[];
  outside: boolean;
}

export interface Cost {
  task: string;
  name: string;
  at: string;
  tokens: number;
  uncounted: boolean;
  seconds: { ci: number; local: number } | null;
  untimed: boolean;
}

export interface Deed {
  kind: "caught" | "error" | "learned";
  at: string;
  lessons: { id: string; text: string | null }[];
  task: string | null;
  name: string | null;
  where: string | null;
  commit: string | null;
  pull_request: number | null;
  mended: boolean;
  origin: "user" | "agent" | "external" | null;
  source: string | null;
}

type Done = "caught" | "overruled" | "errors" | "mended" | "learned" | "by_agents" | "held" | "imported";
type Spent = "tasks" | "tokens" | "tool_tokens" | "uncounted" | "ci_seconds" | "local_seconds" | "untimed";
export type Figures = Record<"days" | Done | Spent, number> & { since: string; until: string };

export interface Impact {
  figures: Figures;
  deeds: Deed[];
  costs: Cost[];
}

export interface Change {
  commit: string;
  pull_request: number | null;
  day: string;
  kept: number;
  findings: { lesson: Mention; fate: "caught" | "overruled"; where: string | null }[];
}

export interface Tick {
  id: string;
  number: number;
  at: string;
  summary: string;
  twins: string[];
  rates: Record<string, number>;
  removed: Mention[];
  merged: { lesson: Mention; into: Mention }[];
  proposed: Mention[];
  flagged: Mention[];
  moved: Mention[];
  changes: Change[];
  abandoned: Mention[];
  reminding: Mention[];
  rules: Record<string, Mention[]>;
  replay: { episodes: number; batch: number; cap: number; sharp: number } | null;
}

export interface Point {
  tick: number;
  day: string;
  active: number;
  held: number;
  removed: number;
  fixed: number;
  clean: number;
  broke: number;
}

export interface Overview {
  impact: Figures;
  lately: Deed[];
  stats: Record<
    "lessons" | "active" | "pinned" | "removed" | "merged" | "forgotten" | "pending" | "tasks" | "regressions",
    number
  > & {
    hash: string;
    faults: Record<string, string>;
  };
  waiting: { need: Need; count: number; lessons: Row[] }[];
  course: Point[];
  last_tick: Tick | null;
  anchor: Anchor | null;
}

export interface Anchor {
  at: string;
  network: string;
  signer: string;
  signature: string;
  root: string;
  records: number;
  bundle: string | null;
  since: Record<"forgotten" | "edited" | "altered" | "dropped", string[]> & { added: number };
}

export interface Finding {
  check: string;
  level: "ok" | "advice" | "problem";
  message: string;
  remedy: string | null;
}

export type Page<Name extends string, Item> = Record<Name, Item[]> & { total: number };
export type Parameters = Record<string, string | undefined>;

export interface Estimate {
  value: number;
  low: number | null;
  high: number | null;
}

type Rates = Record<"success" | "regressions" | "cost_per_resolved", Estimate | null>;
type Totals = Record<"tool_calls" | "findings" | "repeated_failures", number | null>;

export interface Study {
  id: string;
  title: string;
  agent: string | null;
  warnings: string[];
  changes: { task: string; what: string; lesson: string; text: string }[];
  comparison: {
    verdict: string;
    summary: string;
    against_file: string | null;
    arms: (Rates & Totals & { arm: string; tasks: number; runs: number; served: number; tokens: number | null })[];
    differences: (Rates & { against: string })[];
  };
}

export interface Report {
  studies: Study[];
  standings: Record<string, number>;
  checks: { id: string; text: string; findings: string }[];
}
