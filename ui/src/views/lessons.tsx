import { useState } from "preact/hooks";
import type { CuratedRow } from "../curation";
import { BulkActions } from "../parts/actions";
import { Empty, Heading, Waiting } from "../parts/basics";
import { Choice, PAGE, Pager, Search } from "../parts/lists";
import { LessonRows } from "../parts/rows";
import { href, route } from "../route";
import { useData, useSession } from "../session";
import { snapshot } from "../snapshot";
import { KINDS, type Page, type Parameters, type Row } from "../types";
import { count, NEEDS } from "../words";

const STATUSES = {
  active: "Active",
  held: "Held",
  removed: "Removed",
  merged: "Merged",
  superseded: "Superseded",
  all: "Any status",
};
const ORIGINS = { "": "Any origin", user: "From a person", agent: "From an agent", external: "From outside" };
const ORDERS = {
  "energy-desc": "Most energy",
  "energy-asc": "Least energy",
  "ticks_left-asc": "Fewest ticks left",
  "tasks-desc": "Most used",
  "broke-desc": "Most regressions",
  "created-desc": "Newest",
  "created-asc": "Oldest",
};

function LeftOut({ wanted }: { wanted: Parameters }) {
  const removed = { ...wanted, status: "removed", offset: undefined };
  const total = useData<Page<"lessons", Row>>("/lessons", { ...removed, limit: "1" }).data?.total;
  if (!total) return null;
  return (
    <p class="quiet">
      This search leaves out{" "}
      <a href={href("/lessons", { ...route().parameters, status: "removed", offset: undefined })}>
        {count(total, "removed lesson")}
      </a>
      .
    </p>
  );
}

function Listing({ wanted, deciding, none }: { wanted: Parameters; deciding: boolean; none: string }) {
  const { writable } = useSession();
  const loaded = useData<Page<"lessons", CuratedRow>>("/lessons", { ...wanted, limit: String(PAGE) });
  const [ticked, setTicked] = useState<string[]>([]);
  if (!loaded.data) return <Waiting on={loaded} />;
  const { lessons, total } = loaded.data;
  // Nothing is decided for a lesson that is out of sight.
  const selected = lessons.filter((row) => ticked.includes(row.id));
  const chosen = selected.map((row) => row.id);
  const toggle = (id: string) =>
    setTicked(chosen.includes(id) ? chosen.filter((each) => each !== id) : [...chosen, id]);
  const every = chosen.length > 0 && chosen.length === lessons.length;
  return (
    <div class="card">
      {total ? (
        <div class="bulk">
          {writable && (
            <input
              type="checkbox"
              aria-label="Select all on this page"
              checked={every}
              indeterminate={chosen.length > 0 && !every}
              onChange={() => setTicked(every ? [] : lessons.map((row) => row.id))}
            />
          )}
          <p class="quiet" aria-live="polite">
            {chosen.length > 0 && `${chosen.length} selected of `}
            {count(total, "lesson")}
          </p>
          {chosen.length > 0 && <BulkActions lessons={selected} done={() => setTicked([])} />}
        </div>
      ) : (
        <Empty title={none} />
      )}
      <LessonRows lessons={lessons} deciding={deciding} choice={writable ? { chosen, toggle } : undefined} />
      <Pager total={total} />
    </div>
  );
}

export function Lessons({ parameters }: { parameters: Parameters }) {
  const [sort, order] = parameters.by?.split("-") ?? [];
  return (
    <div class="stack">
      <div class="titled">
        <Heading title="Lessons" />
        {!snapshot && !parameters.as_of && (
          <a class="button" href={href("/pairs")}>
            Compare look-alikes
          </a>
        )}
      </div>
      <div class="filters">
        <Search label="Search lessons" />
        <Choice name="status" label="Status" options={STATUSES} />
        <Choice
          name="kind"
          label="Kind"
          options={{ "": "Any kind", ...Object.fromEntries(KINDS.map((kind) => [kind, kind])) }}
        />
        <Choice name="origin" label="Origin" options={ORIGINS} />
        <Choice name="need" label="Need" also={{ status: "all" }} options={{ "": "Any need", ...NEEDS }} />
        <Choice name="by" label="Order" options={ORDERS} />
      </div>
      {parameters.q && !["removed", "all"].includes(parameters.status ?? "") && <LeftOut wanted={parameters} />}
      <Listing
        wanted={{ ...parameters, sort, order }}
        deciding={Boolean(parameters.need) || ["held", "removed"].includes(parameters.status ?? "")}
        none="No lesson matches"
      />
    </div>
  );
}

export function Removed({ parameters }: { parameters: Parameters }) {
  return (
    <div class="stack">
      <Heading title="Removed">No agent is served these. Each keeps its history, and can be brought back.</Heading>
      <div class="filters">
        <Search label="Search removed lessons" />
      </div>
      <Listing wanted={{ ...parameters, status: "removed", sort: "changed" }} deciding none="No removed lesson" />
    </div>
  );
}
