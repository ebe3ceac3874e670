// The bar above a list of lessons, which decides for all that are ticked.

import type { CuratedRow } from "../curation";
import type { Selection } from "../selection";
import { useData, useSession } from "../session";
import type { Page } from "../types";
import { count, number } from "../words";
import { BulkActions } from "./actions";
import { LessonRows } from "./rows";

const MOST = 1000;

interface BulkProps {
  shown: CuratedRow[];
  total: number;
  selection: Selection;
}

export function Bulk({ shown, total, selection }: BulkProps) {
  const { writable } = useSession();
  const ids = writable ? selection.ids.slice(0, MOST).join() : "";
  const ticked = useData<Page<"lessons", CuratedRow>>(ids && "/lessons", { ids, status: "all", limit: String(MOST) });
  const isShown = (row: CuratedRow) => shown.some((other) => other.id === row.id);
  const here = writable ? shown.filter(selection.has) : [];
  const elsewhere = ticked.data?.lessons.filter((row) => selection.has(row) && !isShown(row)) ?? [];
  const chosen = [...here, ...elsewhere];
  const every = here.length > 0 && here.length === shown.length;
  if (!total && !chosen.length) return null;
  return (
    <>
      <div class="bulk">
        {writable && total > 0 && (
          <input
            type="checkbox"
            aria-label="Select all on this page"
            checked={every}
            indeterminate={here.length > 0 && !every}
            onChange={() => selection.set(shown, !every)}
          />
        )}
        <p class="quiet" aria-live="polite">
          {count(total, "lesson")}
          {chosen.length > 0 && `, ${number(chosen.length)} selected`}
          {elsewhere.length > 0 && ` (${number(elsewhere.length)} not on this page)`}
        </p>
        {chosen.length > 0 && (
          <>
            <button type="button" onClick={selection.clear}>
              Clear
            </button>
            <BulkActions lessons={chosen} done={selection.clear} />
          </>
        )}
      </div>
      {elsewhere.length > 0 && (
        <details class="elsewhere">
          <summary>Show the {count(elsewhere.length, "other selected lesson")}</summary>
          <LessonRows lessons={elsewhere} selection={selection} />
        </details>
      )}
    </>
  );
}
