import { Empty, Heading, Waiting } from "../parts/basics";
import { Choice, PAGE, Pager, Search } from "../parts/lists";
import { LessonRows } from "../parts/rows";
import { useData } from "../session";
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

function Listing({ wanted, deciding, none }: { wanted: Parameters; deciding: boolean; none: string }) {
  const loaded = useData<Page<"lessons", Row>>("/lessons", { ...wanted, limit: String(PAGE) });
  if (!loaded.data) return <Waiting on={loaded} />;
  const { lessons, total } = loaded.data;
  return (
    <div class="card">
      {total ? (
        <p class="quiet" aria-live="polite">
          {count(total, "lesson")}
        </p>
      ) : (
        <Empty title={none} />
      )}
      <LessonRows lessons={lessons} deciding={deciding} />
      <Pager total={total} />
    </div>
  );
}

export function Lessons({ parameters }: { parameters: Parameters }) {
  const [sort, order] = parameters.by?.split("-") ?? [];
  return (
    <div class="stack">
      <Heading title="Lessons" />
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
      <Listing
        wanted={{ ...parameters, sort, order }}
        deciding={Boolean(parameters.need) || parameters.status === "held"}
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
