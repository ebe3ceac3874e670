// Answers the API's questions from the data inside a standalone page.

import type { Parameters, Row, Task } from "./types";

type Snapshot = Record<string, unknown> & {
  lessons: Row[];
  tasks: Task[];
  ticks: { id: string }[];
  details: { id: string }[];
  records: Record<string, unknown>;
};

const SHORTEST_ID = 4;
const embedded = document.getElementById("snapshot")?.textContent;
export const snapshot: Snapshot | null = embedded ? JSON.parse(embedded) : null;

function holds(parts: (string | null)[], q = ""): boolean {
  const said = parts.join(" ").toLowerCase();
  return q
    .toLowerCase()
    .split(/\s+/)
    .every((word) => said.includes(word));
}

function lessons(all: Row[], { q, status = "active", kind, origin, need, sort = "energy", order }: Parameters): Row[] {
  const key = (row: Row) => row[sort as "energy"] ?? Infinity;
  return all
    .filter((row) => ["all", row.status].includes(status) && (!need || row.attention.some((each) => each === need)))
    .filter((row) => (!kind || row.kind === kind) && (!origin || row.origin === origin))
    .filter((row) => holds([row.id, row.text, row.when, row.source, ...row.paths], q))
    .sort((a, b) => (Number(key(a) > key(b)) - Number(key(a) < key(b))) * (order === "asc" ? 1 : -1));
}

function answersTo(item: { id: string; aliases?: string[] }, prefix: string): boolean {
  return [item.id, ...(item.aliases ?? [])].some((id) => id.startsWith(prefix));
}

function tasks(all: Task[], { q = "", status = "all", outcome = "any" }: Parameters): Task[] {
  const cases = (task: Task) => Object.values(task.cases).flatMap((each) => each.ids);
  const names = (task: Task) => ["all", task.status, task.status === "abstained" && "pending"];
  const words = q.toLowerCase().split(/\s+/);
  const has = (task: Task, word: string) =>
    holds([task.name, ...cases(task)], word) || (word.length >= SHORTEST_ID && answersTo(task, word));
  return all
    .filter((task) => names(task).includes(status) && ["any", ...task.outcomes].includes(outcome))
    .filter((task) => words.every((word) => has(task, word)));
}

export function answer(data: Snapshot, path: string, parameters: Parameters): unknown {
  const [, name = "", id] = path.split("/");
  if (id) {
    const items = { lessons: data.details, tasks: data.tasks, ticks: data.ticks }[name];
    const found = items ? items.find((each) => answersTo(each, id)) : data.records[id];
    if (!found) throw new Error(`Nothing on this page has the id ${id}.`);
    return found;
  }
  const lists: Record<string, () => unknown[]> = {
    lessons: () => lessons(data.lessons, parameters),
    tasks: () => tasks(data.tasks, parameters),
    ticks: () => data.ticks,
  };
  const items = lists[name]?.();
  const offset = Number(parameters.offset ?? 0);
  return items ? { [name]: items.slice(offset, offset + Number(parameters.limit)), total: items.length } : data[name];
}
