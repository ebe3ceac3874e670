import type { CuratedRow } from "../curation";
import { Empty, Heading, Waiting } from "../parts/basics";
import { Bulk } from "../parts/bulk";
import { Choice, PAGE, Pager, Search } from "../parts/lists";
import { LessonRows } from "../parts/rows";
import { href } from "../route";
import { useSelection } from "../selection";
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
  "ticks_left-asc": "Soonest out of energy",
  "tasks-desc": "Most used",
  "broke-desc": "Most regressions",
  "created-desc": "Newest",
  "created-asc": "Oldest",
};

/** The lessons of another status that would match too. */
function LeftOut({ wanted, status }: { wanted: Parameters; status: "held" | "removed" }) {
  const others = { status, offset: undefined };
  const total = useData<Page<"lessons", Row>>("/lessons", { ...wanted, ...others, limit: "1" }).data?.total;
  if (!total) return null;
  return (
    <p class="quiet">
      This {wanted.q ? "search" : "list"} leaves out{" "}
      <a href={href("/lessons", { ...wanted, ...others })}>{count(total, `${status} lesson`)}</a>
      {status === "held" && ", waiting for your decision"}.
    </p>
  );
}

function Listing({ wanted, deciding, none }: { wanted: Parameters; deciding: boolean; none: string }) {
  const { writable } = useSession();
  const loaded = useData<Page<"lessons", CuratedRow>>("/lessons", { ...wanted, limit: String(PAGE) });
  const selection = useSelection();
  if (!loaded.data) return <Waiting on={loaded} />;
  const { lessons, total } = loaded.data;
  return (
    <div class="card">
      <Bulk shown={lessons} total={total} selection={selection} />
      {!total && <Empty title={none} />}
      <LessonRows lessons={lessons} deciding={deciding} selection={writable ? selection : undefined} />
      <Pager total={total} />
    </div>
  );
}

export function Lessons({ parameters }: { parameters: Parameters }) {
  const { q, kind, origin, need, status = "active" } = parameters;
  const [sort, order] = parameters.by?.split("-") ?? [];
  const none = status === "all" ? "No lesson" : `No ${status} lesson`;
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
      {status === "active" && <LeftOut wanted={parameters} status="held" />}
      {q && !["removed", "all"].includes(status) && <LeftOut wanted={parameters} status="removed" />}
      <Listing
        wanted={{ ...parameters, sort, order }}
        deciding={Boolean(need) || ["held", "removed"].includes(status)}
        none={q || kind || origin || need ? `${none} matches` : none}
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
