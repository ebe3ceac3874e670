import type { Brief, Proposals } from "../knowing";
import { Badge, Card, Empty, Heading, Prose, Waiting } from "../parts/basics";
import { Bars } from "../parts/charts";
import { LessonRows } from "../parts/rows";
import { href, route } from "../route";
import { useData, useSession } from "../session";
import type { Finding, Overview } from "../types";
import { count, NEEDS, number } from "../words";
import { AnchorCard, Tampering } from "./anchor";
import { BriefCard, RoomCard } from "./brief";
import { ChecksCard } from "./checks";
import { Deeds, FigureLinks, span } from "./impact";
import { ProposalsLink } from "./proposals";
import { TickSummary } from "./ticks";

// Among more lessons, counting the pairs at each change of the store would take seconds.
const PAIRED = 1000;
const FIRST_STEPS = [
  ["Gather what the team knows", "`darwin-memo learn` reads your history, and `darwin-memo import` your rule files."],
  ["Connect an agent", "`darwin-memo connect claude-code`, or cursor, vscode or codex."],
  ["Work as usual", "An agent starts with the lessons. Its commit gets a ticket, a small JSON file that tests settle."],
];

function Doctor() {
  const loaded = useData<{ findings: Finding[] }>("/doctor");
  const found = loaded.data?.findings.filter((each) => each.level !== "ok") ?? [];
  found.sort((a, b) => b.level.localeCompare(a.level));
  const problems = found.filter((each) => each.level === "problem").length;
  return (
    <Card
      title="Doctor"
      aside={loaded.data && <span>Found {problems ? count(problems, "problem") : "no problem"}</span>}
    >
      {!loaded.data && <Waiting on={loaded} />}
      <ul class="items">
        {found.map((each) => (
          <li key={each.message}>
            <Badge tone={each.level === "problem" ? "bad" : "plain"}>{each.level}</Badge> <Prose text={each.message} />
            <p class="quiet">
              <Prose text={each.remedy ?? ""} />
            </p>
          </li>
        ))}
      </ul>
      <p class="quiet">
        <code>darwin-memo doctor</code> also tries the interpreter and the model.
      </p>
    </Card>
  );
}

function Faults({ faults }: { faults: Record<string, string> }) {
  const named = Object.entries(faults).map(([path, fault]) => `${path} (${fault})`);
  if (!named.length) return null;
  return (
    <p class="verdict bad">
      These figures leave out {count(named.length, "damaged record")}: {named.slice(0, 5).join(", ")}
    </p>
  );
}

function PairsLink() {
  const total = useData<{ total: number }>("/pairs", { limit: "1" }).data?.total;
  return total ? <a href={href("/pairs")}>Pairs to compare: {number(total)}</a> : null;
}

/** What `learn` proposed has a page of its own. */
function Decisions({ waiting, stats, proposals }: Pick<Overview, "waiting" | "stats"> & { proposals: Proposals }) {
  const { writable } = useSession();
  const lessons = new Map(waiting.flatMap((group) => group.lessons).map((row) => [row.id, row]));
  for (const { id } of proposals.lessons) lessons.delete(id);
  return (
    <Card
      title="Needs a decision"
      aside={writable && (stats.active > PAIRED ? <a href={href("/pairs")}>Pairs to compare</a> : <PairsLink />)}
    >
      <p class="badges">
        {waiting.map(({ need, count }) => (
          <a key={need} class="chip" href={href("/lessons", { status: "all", need })}>
            {NEEDS[need]} <strong>{number(count)}</strong>
          </a>
        ))}
      </p>
      <LessonRows lessons={[...lessons.values()]} deciding />
      {!waiting.length && (
        <Empty title="No single lesson waits">None is held, contradicted, stale or about to starve.</Empty>
      )}
    </Card>
  );
}

function Holdings({ stats }: Pick<Overview, "stats">) {
  const figure = (value: number, noun: string, to: string, note: string) => (
    <a href={to}>
      <strong>{count(value, noun)}</strong> <span class="quiet">{note}</span>
    </a>
  );
  const broke = `${number(stats.regressions)} broke tests`;
  return (
    <Card title="The store" aside={<span>Since it began</span>}>
      <div class="holdings">
        {figure(stats.active, "active lesson", href("/lessons"), `${number(stats.pinned)} pinned`)}
        {figure(stats.removed, "removed lesson", href("/removed"), `and ${number(stats.merged)} merged`)}
        {figure(stats.tasks, "settled task", href("/tasks", { status: "settled" }), broke)}
        {figure(stats.pending, "pending ticket", href("/tasks", { status: "pending" }), "not settled yet")}
      </div>
    </Card>
  );
}

export function OverviewView() {
  const { writable } = useSession();
  const loaded = useData<Overview>("/overview");
  const brief = useData<Brief>("/brief", { client: route().parameters.client });
  const proposals = useData<Proposals>("/proposals");
  if (!loaded.data) return <Waiting on={loaded} />;
  if (!proposals.data) return <Waiting on={proposals} />;
  const { impact, lately, stats, waiting, course, last_tick, anchor } = loaded.data;
  if (!stats.lessons && !stats.tasks && !anchor && !waiting.length && !Object.keys(stats.faults).length) {
    if (route().parameters.as_of) return <Heading title="The store had no lessons then" />;
    return (
      <div class="stack">
        <Heading title="No lessons yet">Three steps, and this page will say why each lesson stays or goes.</Heading>
        <div class="tiles">
          {FIRST_STEPS.map(([title, text], index) => (
            <Card key={title} title={`${index + 1}. ${title}`}>
              <p>
                <Prose text={text ?? ""} />
              </p>
            </Card>
          ))}
        </div>
        {writable && <Doctor />}
      </div>
    );
  }
  return (
    <div class="stack">
      <Tampering anchor={anchor} />
      <Faults faults={stats.faults} />
      <div class="titled">
        <Heading title="What your agent knows">Each conversation starts with these lessons.</Heading>
        <ProposalsLink {...proposals.data} />
      </div>
      <div class="columns knowing">
        {brief.data ? <BriefCard brief={brief.data} /> : <Waiting on={brief} />}
        <div class="stack">
          {brief.data && <RoomCard brief={brief.data} />}
          <ChecksCard />
        </div>
      </div>
      <div class="heading chapter">
        <h2>What memory did in the last {count(impact.days, "day")}</h2>
        <p>
          {span(impact)}. Counts of what was recorded, which claim no saving.{" "}
          <a href={href("/report")}>Does memory pay?</a>
        </p>
      </div>
      <FigureLinks figures={impact} />
      <div class="columns">
        <div class="stack">
          {lately.length > 0 && (
            <Card title="Most recently">
              <Deeds deeds={lately} badges />
            </Card>
          )}
          <Decisions waiting={waiting} stats={stats} proposals={proposals.data} />
          {writable && <Doctor />}
        </div>
        <div class="stack">
          <Holdings stats={stats} />
          <Card title="Lessons over time">
            <Bars
              points={course}
              series={{ active: ["active", "good"], held: ["held", "warn"], removed: ["removed", "plain"] }}
            />
            {stats.forgotten > 0 && <p class="quiet">Without {count(stats.forgotten, "forgotten lesson")}.</p>}
          </Card>
          <Card title="Task outcomes">
            {stats.tasks ? (
              <Bars
                points={course}
                series={{
                  fixed: ["fixed tests", "good"],
                  clean: ["neither", "plain"],
                  broke: ["broke tests", "bad"],
                }}
              />
            ) : (
              <Empty title="No task is settled yet" />
            )}
          </Card>
          <Card
            title="The last tick"
            aside={last_tick && <a href={href(`/ticks/${last_tick.id}`)}>Tick {last_tick.number}</a>}
          >
            {last_tick ? <TickSummary tick={last_tick} most={3} /> : <Empty title="No tick has run yet" />}
          </Card>
          {anchor && <AnchorCard anchor={anchor} />}
        </div>
      </div>
    </div>
  );
}
