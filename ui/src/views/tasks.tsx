import { Badge, Card, Empty, Facts, Heading, LessonLink, Outside, Prose, type Tone, Waiting } from "../parts/basics";
import { Choice, PAGE, Pager, Search } from "../parts/lists";
import { fileAddress, Place } from "../parts/sources";
import { href } from "../route";
import { useData, useSession } from "../session";
import type { Page, Parameters, Stake, Task } from "../types";
import { count, date, number, secondsOf, short, signed, tokensOf } from "../words";

const STATUSES = {
  all: "Any status",
  pending: "Pending",
  abstained: "Abstained",
  settled: "Settled",
  expired: "Expired",
  abandoned: "Abandoned",
};
const OUTCOMES = {
  any: "Any outcome",
  caught: "Caught a mistake",
  overruled: "Overruled a check",
  broke: "Broke a case",
  fixed: "Fixed a case",
};
const SORTS: [name: string, tone: Tone, meaning: string][] = [
  ["broke", "bad", "Passed on base, not on head"],
  ["repaired", "plain", "Broke in an earlier attempt, and passes again on head"],
  ["fixed", "good", "Failed on base, passed on head"],
  ["flaky", "warn", "Changed between reruns, so not counted"],
  ["waived", "plain", "Broken on purpose, so not counted"],
  ["reproduced", "good", "The task's own new tests, failing on base"],
];

const UNDATED_BREAK = "Passed on base, and failed in one of the attempts";
const STANDINGS: Record<string, Tone> = { caught: "good", applied: "good", overruled: "warn", ignored: "warn" };
const FATES = ["caught", "overruled"];
const REPORTERS: Record<string, string> = { ci: "CI", operator: "A person, by hand", agent: "An agent" };

const found = (task: Task) => SORTS.filter(([name]) => task.cases[name]?.count);

/** A repaired case is listed once, and not among those that are still broken. */
function listed({ cases }: Task, name: string) {
  const { count = 0, ids = [] } = cases[name] ?? {};
  const repaired = name === "broke" ? cases.repaired : undefined;
  return { total: count - (repaired?.count ?? 0), ids: ids.filter((id) => !repaired?.ids.includes(id)) };
}

function Outcome({ task }: { task: Task }) {
  return (
    <span class="badges">
      <Badge>{task.status === "abstained" ? "pending" : task.status}</Badge>
      {task.status === "abstained" && <Badge tone="warn">abstained</Badge>}
      {task.attempt && <Badge>evaluated here</Badge>}
      {found(task).map(([name, tone]) => (
        <Badge key={name} tone={tone}>
          {task.cases[name]?.count} {name}
        </Badge>
      ))}
      {FATES.filter((fate) => task.outcomes.includes(fate)).map((fate) => (
        <Badge key={fate} tone={STANDINGS[fate]}>
          {fate}
        </Badge>
      ))}
      {task.withheld > 0 && <Badge>holdout</Badge>}
      {task.accepted === false && <Badge>not accepted</Badge>}
    </span>
  );
}

function StakeRow({ stake, head }: { stake: Stake; head: string | null }) {
  const { lesson, standing, where, sights, share, change, due, blame, rest, weight, outside } = stake;
  const limit = change > due ? "it had no more to lose" : "it is at the cap";
  const terms = [
    `Share ${share}`,
    sights.includes("error") && `came at an error${sights.includes("mended") ? ", which then went away" : ""}`,
    sights.includes("command") && "came before a command",
    sights.includes("finding") && "had a finding during the work",
    outside && "not blamed for what a file outside its paths broke",
    blame > 0 && `blame ${blame.toFixed(2)}`,
    weight === 0 && "spared, since its record is within chance",
    weight > 1 && `counted ${weight} times over`,
    Math.abs(change - due) > 1e-6 && limit,
    rest > 0 && `no upkeep for ${count(rest, "tick")}`,
  ];
  return (
    <li>
      <div class="what">
        <LessonLink lesson={lesson} />
        <p>{terms.filter(Boolean).join(" · ")}</p>
        {where && (
          <p>
            Finding at <Place where={where} commit={standing === "caught" ? null : head} />
          </p>
        )}
      </div>
      {standing && <Badge tone={STANDINGS[standing]}>{standing}</Badge>}
      {change !== 0 && <strong class={change > 0 ? "gain" : "loss"}>{signed(change)}</strong>}
    </li>
  );
}

export function Tasks({ parameters }: { parameters: Parameters }) {
  const loaded = useData<Page<"tasks", Task>>("/tasks", { ...parameters, limit: String(PAGE) });
  return (
    <div class="stack">
      <Heading title="Tasks" />
      <div class="filters">
        <Search label="Search tasks, tests and ids" />
        <Choice name="status" label="Status" options={STATUSES} />
        <Choice name="outcome" label="Outcome" options={OUTCOMES} />
      </div>
      {loaded.data ? (
        <div class="card">
          {!loaded.data.total && <Empty title="No task matches">Work that meets a lesson opens one.</Empty>}
          <ul class="rows">
            {loaded.data.tasks.map((task) => (
              <li key={task.id}>
                <div class="what">
                  <a class="title" href={href(`/tasks/${task.id}`)}>
                    {task.name}
                  </a>
                  <p class="clamp">
                    {task.reason ??
                      [...new Set(found(task).flatMap(([name]) => task.cases[name]?.ids))].slice(0, 3).join(", ")}
                  </p>
                  <p>
                    {date(task.at)} · {count(task.lessons.length, "lesson")}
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
  const { remote, folder } = useSession();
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
    return file ? fileAddress(home, name === "reproduced" ? task.head : task.base, folder, task.root, file) : null;
  };
  return (
    <div class="stack">
      <Outcome task={task} />
      <Heading title={task.name} />
      <p class={`verdict ${task.cases.broke?.count ? "removed" : task.status === "settled" ? "active" : "held"}`}>
        <Prose text={task.summary} />
      </p>
      <div class="columns">
        <div class="stack">
          {found(task).map(([name, , meaning]) => {
            const { total, ids } = listed(task, name);
            if (!total) return null;
            const aside = (
              <span>{name === "broke" && !task.cases.repaired && !task.attempt ? UNDATED_BREAK : meaning}</span>
            );
            return (
              <Card key={name} title={`${name.charAt(0).toUpperCase()}${name.slice(1)}`} aside={aside}>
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
          <Card title="Lessons">
            {task.withheld > 0 && <p class="quiet">The holdout withheld {count(task.withheld, "lesson")}.</p>}
            <ul class="rows">
              {task.lessons.map((stake) => (
                <StakeRow key={stake.lesson.id} stake={stake} head={task.head} />
              ))}
            </ul>
          </Card>
        </div>
        <Card title="Evidence">
          <Facts
            facts={{
              Date: date(task.at),
              Base: commit(task.base),
              Head: commit(task.attempt?.head ?? task.head),
              "Pull request": address(task.pull_request),
              Run: address(task.run),
              "Reported by": task.by && REPORTERS[task.by],
              "Tokens served": tokensOf(task.cost),
              Evaluation: task.by && secondsOf(task.cost),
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
