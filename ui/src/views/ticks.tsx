import { Badge, Card, Empty, Facts, Heading, LessonLink, Waiting } from "../parts/basics";
import { Meter } from "../parts/charts";
import { PAGE, Pager } from "../parts/lists";
import { ChangeLinks, Place } from "../parts/sources";
import { href, route } from "../route";
import { useData } from "../session";
import type { Change, Page, Parameters, Tick } from "../types";
import { count, date, number, percent } from "../words";

const DEEDS = [
  ["removed", "bad"],
  ["merged", "plain"],
  ["proposed", "warn"],
  ["flagged", "warn"],
  ["moved", "plain"],
  ["reminding", "warn"],
] as const;

const NAMES: Record<string, string> = { moved: "followed a moved file", reminding: "only reminding" };

const named = (deed: string) => NAMES[deed] ?? deed;

function ChangeRow({ change }: { change: Change }) {
  return (
    <li>
      <div class="what">
        <p>
          <ChangeLinks {...change} /> · {date(change.day)}
          {change.kept > 0 && ` · ${count(change.kept, "check")} kept`}
        </p>
        <ul class="items">
          {change.findings.map(({ lesson, fate, where }) => (
            <li key={lesson.id}>
              <Badge tone={fate === "caught" ? "good" : "warn"}>{fate}</Badge>
              <LessonLink lesson={lesson} />
              {where && <Place where={where} commit={fate === "overruled" ? change.commit : null} />}
            </li>
          ))}
        </ul>
      </div>
    </li>
  );
}

/** Those with a finding come first. */
function Changes({ changes, offset }: { changes: Change[]; offset: number }) {
  const ordered = [...changes].sort((a, b) => Math.sign(b.findings.length) - Math.sign(a.findings.length));
  return (
    <Card title="Accepted changes">
      <ul class="rows">
        {ordered.slice(offset, offset + PAGE).map((change) => (
          <ChangeRow key={change.commit} change={change} />
        ))}
      </ul>
      <Pager total={changes.length} />
    </Card>
  );
}

function Replay({ replay }: Pick<Tick, "replay">) {
  if (!replay) return <p class="quiet">No task or note to look at again.</p>;
  return (
    <div class="replay">
      <p class="quiet">
        Tasks and notes looked at again: {number(replay.batch)} of {number(replay.episodes)}
      </p>
      <Meter
        label={`Surprising ones (${percent(replay.cap)} at most)`}
        share={replay.sharp}
        mark={replay.cap}
        tone="warn"
      />
    </div>
  );
}

/** With `most`, only so many lessons of each sort are named. */
export function TickSummary({ tick, most }: { tick: Tick; most?: number }) {
  const lists = [...DEEDS.map(([deed]) => tick[deed]), ...Object.values(tick.rules)];
  const unnamed = lists.reduce((sum, lessons) => sum + (most ? lessons.slice(most).length : 0), 0);
  return (
    <div class="stack">
      <p>
        {tick.summary}{" "}
        {tick.twins.map((id) => (
          <a key={id} href={href(`/ticks/${id}`)}>
            Another branch's tick {tick.number}{" "}
          </a>
        ))}
      </p>
      <ul class="items">
        {Object.entries(tick.rules).flatMap(([fate, rules]) =>
          rules.slice(0, most).map((rule) => (
            <li key={fate + rule.id}>
              <Badge>rule {fate}</Badge>
              <LessonLink lesson={rule} />
            </li>
          )),
        )}
        {DEEDS.flatMap(([deed, tone]) =>
          tick[deed].slice(0, most).map((each) => {
            const lesson = "into" in each ? each.lesson : each;
            return (
              <li key={deed + lesson.id}>
                <Badge tone={tone}>{named(deed)}</Badge>
                <LessonLink lesson={lesson} />
                {deed === "removed" && tick.abandoned.some(({ id }) => id === lesson.id) && (
                  <p class="quiet">Accepted changes kept overruling it.</p>
                )}
                {"into" in each && (
                  <>
                    <p class="quiet">into</p>
                    <LessonLink lesson={each.into} />
                  </>
                )}
              </li>
            );
          }),
        )}
      </ul>
      {unnamed > 0 && <a href={href(`/ticks/${tick.id}`)}>And {number(unnamed)} more</a>}
      <Replay replay={tick.replay} />
    </div>
  );
}

export function Ticks({ parameters }: { parameters: Parameters }) {
  const loaded = useData<Page<"ticks", Tick>>("/ticks", { ...parameters, limit: String(PAGE) });
  return (
    <div class="stack">
      <Heading title="Ticks">
        One for each day with a commit. A tick settles checks on the accepted changes, charges upkeep, removes what has
        to go, and looks again at past tasks for something to learn.
      </Heading>
      {loaded.data ? (
        <div class="card">
          {!loaded.data.total && (
            <Empty title="No tick has run yet">
              The sweep runs them, or <code>darwin-memo tick</code>.
            </Empty>
          )}
          <ul class="rows">
            {loaded.data.ticks.map((tick) => (
              <li key={tick.id}>
                <div class="what">
                  <span class="badges">
                    <a class="title" href={href(`/ticks/${tick.id}`)}>
                      Tick {tick.number}
                    </a>
                    {DEEDS.map(
                      ([deed, tone]) =>
                        tick[deed].length > 0 && (
                          <Badge key={deed} tone={tone}>
                            {tick[deed].length} {named(deed)}
                          </Badge>
                        ),
                    )}
                  </span>
                  <p>
                    {date(tick.at)} · {tick.summary}
                  </p>
                </div>
                <Replay replay={tick.replay} />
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

export function TickView({ id }: { id: string }) {
  const loaded = useData<Tick>(`/ticks/${id}`);
  if (!loaded.data) return <Waiting on={loaded} />;
  const tick = loaded.data;
  const rates = Object.entries(tick.rates).map(([kind, rate]) => [kind, `1/${Math.round(1 / rate)} of a unit`]);
  return (
    <div class="stack">
      <Heading title={`Tick ${tick.number}`}>Ran on {date(tick.at)}</Heading>
      <div class="columns">
        <div class="stack">
          <Card title="What it did">
            <TickSummary tick={tick} />
          </Card>
          {tick.changes.length > 0 && (
            <Changes changes={tick.changes} offset={Number(route().parameters.offset) || 0} />
          )}
        </div>
        <Card title="Upkeep by kind">
          <Facts facts={Object.fromEntries(rates)} />
        </Card>
      </div>
    </div>
  );
}
