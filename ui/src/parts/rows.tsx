import { useEffect, useRef } from "preact/hooks";
import type { CuratedRow } from "../curation";
import { href } from "../route";
import type { Selection } from "../selection";
import type { Row } from "../types";
import { count, short } from "../words";
import { Actions } from "./actions";
import { Prose } from "./basics";
import { Sparkline } from "./charts";
import { Particulars, Replacing, Sentence, Standing, TONES } from "./particulars";

/** A decision could have agents served it, so all of it is shown. */
const waits = (row: CuratedRow) =>
  ["held", "removed", "merged"].includes(row.status) || row.attention.includes("unapproved");

function What({ row, deciding }: { row: CuratedRow; deciding: boolean }) {
  const reason = (deciding && row.flags.map((flag) => flag.reason).join(" ")) || row.reason;
  return (
    <div class="what">
      <a class={`title ${waits(row) ? "whole" : "clamp"}`} href={href(`/lessons/${row.id}`)}>
        <Prose text={row.text} />
      </a>
      {waits(row) && <Particulars lesson={row} />}
      <p>
        <Sentence text={reason} related={row.related} />
      </p>
      <Replacing lesson={row} />
      <Standing lesson={row} needs={row.attention} />
    </div>
  );
}

const STAYS = { file: "stays: in its file", check: "stays: has a check", room: "stays: there is room" };

function outlook({ ticks_left, held_by, attention }: CuratedRow): string {
  if (ticks_left === null) return "energy";
  if (held_by === "nothing" || attention.includes("starving")) return `${count(ticks_left || 1, "tick")} left`;
  return ticks_left ? `lasts ${count(ticks_left, "tick")}` : STAYS[held_by];
}

function Energy({ row }: { row: CuratedRow }) {
  return (
    <div class="energy">
      <Sparkline values={row.spark} tone={TONES[row.status] ?? "plain"} />
      <div>
        <strong>{row.energy.toFixed(2)}</strong>
        <span>{outlook(row)}</span>
      </div>
    </div>
  );
}

/** When a decision takes away the row that had the focus, the next row's title gets it, and never its button. */
function useFocusKept(rows: unknown) {
  const list = useRef<HTMLUListElement>(null);
  const last = useRef<{ row: Element; at: number }>(undefined);
  useEffect(() => {
    if (!last.current || last.current.row.isConnected || document.activeElement !== document.body) return;
    const titles = [...(list.current?.querySelectorAll<HTMLElement>(".title") ?? [])];
    (titles[last.current.at] ?? titles.at(-1))?.focus({ preventScroll: true });
    last.current = undefined;
  }, [rows]);
  function onFocusIn(event: Event) {
    const row = (event.target as Element).closest(".rows > li");
    if (row) last.current = { row, at: [...(list.current?.children ?? [])].indexOf(row) };
  }
  return { ref: list, onFocusIn };
}

interface RowsProps {
  lessons: Row[];
  /** Each row has its buttons in place of its energy. */
  deciding?: boolean;
  selection?: Selection;
}

export function LessonRows({ lessons, deciding = false, selection }: RowsProps) {
  return (
    <ul class="rows lessons" {...useFocusKept(lessons)}>
      {(lessons as CuratedRow[]).map((row) => (
        <li key={row.id}>
          {selection && (
            <input
              type="checkbox"
              aria-label={`Select ${short(row.id)}: ${row.text.slice(0, 60)}`}
              checked={selection.has(row)}
              onChange={(event) => selection.set([row], event.currentTarget.checked)}
            />
          )}
          <What row={row} deciding={deciding} />
          {deciding ? <Actions lesson={row} /> : <Energy row={row} />}
        </li>
      ))}
    </ul>
  );
}
