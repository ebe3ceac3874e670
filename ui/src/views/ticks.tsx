import { Badge, Card, Empty, Facts, Heading, LessonLink, Waiting } from "../parts/basics";
import { Meter } from "../parts/charts";
import { PAGE, Pager } from "../parts/lists";
import { href } from "../route";
import { useData } from "../session";
import type { Page, Parameters, Tick } from "../types";
import { date, number, percent } from "../words";

const DEEDS = [
  ["removed", "bad"],
  ["merged", "plain"],
  ["proposed", "warn"],
  ["flagged", "warn"],
  ["followed", "plain"],
] as const;

const named = (deed: string) => (deed === "followed" ? "followed a moved file" : deed);

function Replay({ replay }: Pick<Tick, "replay">) {
  if (!replay) return <p class="quiet">No task or note to look at again.</p>;
  const label = `Looked again at ${number(replay.batch)} of ${number(replay.episodes)} tasks and notes. Unusual ones, at most ${percent(replay.cap)}:`;
  return <Meter label={label} share={replay.sharp} mark={replay.cap} tone="warn" />;
}

export function TickSummary({ tick }: { tick: Tick }) {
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
        {DEEDS.flatMap(([deed, tone]) =>
          tick[deed].map((each) => {
            const lesson = "into" in each ? each.lesson : each;
            return (
              <li key={deed + lesson.id}>
                <Badge tone={tone}>{named(deed)}</Badge>
                <LessonLink lesson={lesson} />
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
      <Replay replay={tick.replay} />
    </div>
  );
}

export function Ticks({ parameters }: { parameters: Parameters }) {
  const loaded = useData<Page<"ticks", Tick>>("/ticks", { ...parameters, limit: String(PAGE) });
  return (
    <div class="stack">
      <Heading title="Ticks">
        One for each day with a commit. A tick charges upkeep, removes what has run out, and looks again at past tasks
        for something to learn.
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
        <Card title="What it did">
          <TickSummary tick={tick} />
        </Card>
        <Card title="Upkeep by kind">
          <Facts facts={Object.fromEntries(rates)} />
        </Card>
      </div>
    </div>
  );
}
