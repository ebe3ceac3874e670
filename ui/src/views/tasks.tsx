import { Badge, Card, Empty, Facts, Heading, LessonLink, Outside, type Tone, Waiting } from "../parts/basics";
import { Choice, PAGE, Pager, Search } from "../parts/lists";
import { href } from "../route";
import { useData, useSession } from "../session";
import type { Page, Parameters, Task } from "../types";
import { count, date, number, short, signed } from "../words";

const STATUSES = {
  all: "Any status",
  pending: "Pending",
  abstained: "Abstained",
  settled: "Settled",
  expired: "Expired",
  abandoned: "Abandoned",
};
const SORTS: [name: string, tone: Tone, meaning: string][] = [
  ["broke", "bad", "Passed on base, not on head"],
  ["fixed", "good", "Failed on base, passed on head"],
  ["flaky", "warn", "Changed between reruns, so not counted"],
  ["waived", "plain", "Broken on purpose, so not counted"],
  ["reproduced", "good", "The task's own new tests, failing on base"],
];

const found = (task: Task) => SORTS.filter(([name]) => task.cases[name]?.count);

function Outcome({ task }: { task: Task }) {
  return (
    <span class="badges">
      <Badge tone={task.status === "abstained" ? "warn" : "plain"}>{task.status}</Badge>
      {found(task).map(([name, tone]) => (
        <Badge key={name} tone={tone}>
          {task.cases[name]?.count} {name}
        </Badge>
      ))}
      {task.withheld > 0 && <Badge>holdout</Badge>}
      {task.accepted === false && <Badge>not accepted</Badge>}
    </span>
  );
}

function summary(task: Task): string {
  if (task.status !== "settled")
    return task.reason ?? (task.status === "pending" ? "It waits for its evaluation." : "It moved no energy.");
  const cases = found(task).map(([name]) => `${name} ${count(task.cases[name]?.count ?? 0, "case")}`);
  return [
    cases.length ? `By the base's own tests, it ${cases.join(", ")}.` : "It fixed and broke nothing.",
    typeof task.could_break === "number" && `${count(task.could_break, "case")} could have broken.`,
    task.amends && "It was waived afterwards, in place of its first settlement.",
    !task.accepted && "It was not accepted, so it earns no credit.",
  ]
    .filter(Boolean)
    .join(" ");
}

export function Tasks({ parameters }: { parameters: Parameters }) {
  const loaded = useData<Page<"tasks", Task>>("/tasks", { ...parameters, limit: String(PAGE) });
  return (
    <div class="stack">
      <Heading title="Tasks" />
      <div class="filters">
        <Search label="Search tasks and tests" />
        <Choice name="status" label="Status" options={STATUSES} />
      </div>
      {loaded.data ? (
        <div class="card">
          {!loaded.data.total && <Empty title="No task matches">A query that serves a lesson opens one.</Empty>}
          <ul class="rows">
            {loaded.data.tasks.map((task) => (
              <li key={task.id}>
                <div class="what">
                  <a class="title" href={href(`/tasks/${task.id}`)}>
                    {task.name}
                  </a>
                  <p class="clamp">
                    {task.reason ??
                      found(task)
                        .flatMap(([name]) => task.cases[name]?.ids)
                        .slice(0, 3)
                        .join(", ")}
                  </p>
                  <p>
                    {date(task.at)} · {count(task.lessons.length, "lesson")} served
                  </p>
                </div>
                <Outcome task={task} />
              </li>
            ))}
          </ul>
          <Pager total={loaded.data.total} />
        </div>
      ) : (
        <Waiting on={loaded} />
      )}
    </div>
  );
}

export function TaskView({ id }: { id: string }) {
  const { remote } = useSession();
  const loaded = useData<Task>(`/tasks/${id}`);
  if (!loaded.data) return <Waiting on={loaded} />;
  const task = loaded.data;
  const home = remote ?? /^(.+)\/(actions\/runs|pull)\/\d/.exec(task.run ?? task.pull_request ?? "")?.[1] ?? null;
  const commit = (hash: string | null) =>
    hash && (
      <Outside to={home && `${home}/commit/${hash}`}>
        <code>{short(hash)}</code>
      </Outside>
    );
  const address = (to: string | null) =>
    to && <Outside to={to}>{to.replace(/^https?:\/\/.+\/(pull|runs)\//, "#")}</Outside>;
  const source = (name: string, node: string) => {
    const file = /^([^:]+\.py)::/.exec(node)?.[1];
    return home && file ? `${home}/blob/${name === "reproduced" ? task.head : task.base}/${encodeURI(file)}` : null;
  };
  return (
    <div class="stack">
      <Outcome task={task} />
      <Heading title={task.name} />
      <p class={`verdict ${task.cases.broke?.count ? "removed" : task.status === "settled" ? "active" : "held"}`}>
        {summary(task)}
      </p>
      <div class="columns">
        <div class="stack">
          {found(task).map(([name, , meaning]) => {
            const { count: total = 0, ids = [] } = task.cases[name] ?? {};
            return (
              <Card key={name} title={`${name.charAt(0).toUpperCase()}${name.slice(1)}`} aside={<span>{meaning}</span>}>
                <ul class="items">
                  {ids.map((node) => (
                    <li key={node}>
                      <Outside to={source(name, node)}>
                        <code>{node}</code>
                      </Outside>
                    </li>
                  ))}
                  {total > ids.length && <li class="quiet">The report names {number(total - ids.length)} more.</li>}
                </ul>
              </Card>
            );
          })}
          <Card title="Lessons served">
            {task.withheld > 0 && <p class="quiet">The holdout withheld {count(task.withheld, "lesson")}.</p>}
            <ul class="rows">
              {task.lessons.map(({ lesson, share, change, blame, rest, weight }) => (
                <li key={lesson.id}>
                  <div class="what">
                    <LessonLink lesson={lesson} />
                    <p>
                      Share {share}
                      {blame > 0 && ` · blame ${blame.toFixed(2)}`}
                      {weight === 0 && " · spared, since its record is within chance"}
                      {weight > 1 && ` · counted ${weight} times over`}
                      {rest > 0 && ` · no upkeep for ${count(rest, "tick")}`}
                    </p>
                  </div>
                  {change !== 0 && <strong class={change > 0 ? "gain" : "loss"}>{signed(change)}</strong>}
                </li>
              ))}
            </ul>
          </Card>
        </div>
        <Card title="Evidence">
          <Facts
            facts={{
              Date: date(task.at),
              Base: commit(task.base),
              Head: commit(task.head),
              "Pull request": address(task.pull_request),
              Run: address(task.run),
              "Reporting path": task.by && `${task.by}, which authenticates nobody`,
              Changed: task.changed.join(", "),
              Fingerprint: <code>{task.fingerprint}</code>,
              Reports:
                task.reports.length > 0 &&
                task.reports.map((hash) => (
                  <p key={hash}>
                    <code>{hash}</code>
                  </p>
                )),
              Tickets: <code>{task.tickets.map(short).join(", ")}</code>,
            }}
          />
        </Card>
      </div>
    </div>
  );
}
