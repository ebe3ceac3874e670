import { Badge, Card, Empty, Facts, Heading, LessonLink, Waiting } from "../parts/basics";
import { Meter } from "../parts/charts";
import { PAGE, Pager } from "../parts/lists";
import { href } from "../route";
import { useData } from "../session";
import type { Page, Parameters, Tick } from "../types";
import { count, date, number, percent } from "../words";

const DEEDS = [
  ["removed", "bad"],
  ["merged", "plain"],
  ["proposed", "warn"],
  ["flagged", "warn"],
] as const;

function upkeep(tick: Tick): string {
  const expired = tick.expired ? ` Expired ${count(tick.expired, "ticket")}.` : "";
  return `Charged ${tick.upkeep.toFixed(3)} energy of upkeep to ${count(tick.payers, "lesson")}.${expired}`;
}

function Replay({ replay }: Pick<Tick, "replay">) {
  if (!replay) return <p class="quiet">No episode to replay.</p>;
  const label = `Replayed ${number(replay.batch)} of ${number(replay.episodes)}. Sharp, with a cap of ${percent(replay.cap)}:`;
  return <Meter label={label} share={replay.sharp} mark={replay.cap} tone="warn" />;
}

export function TickSummary({ tick }: { tick: Tick }) {
  return (
    <div class="stack">
      <p>{upkeep(tick)}</p>
      <ul class="items">
        {DEEDS.flatMap(([deed, tone]) =>
          tick[deed].map((each) => {
            const lesson = "into" in each ? each.lesson : each;
            return (
              <li key={deed + lesson.id}>
                <Badge tone={tone}>{deed}</Badge>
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
        One for each day with a commit. Sharp episodes are the most surprising ones, and the cap keeps them from taking
        over a replay.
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
                            {tick[deed].length} {deed}
                          </Badge>
                        ),
                    )}
                  </span>
                  <p>
                    {date(tick.day)} · {upkeep(tick)}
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
      <Heading title={`Tick ${tick.number}`}>{date(tick.day)}</Heading>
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
