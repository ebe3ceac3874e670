import type { CuratedDetail } from "../curation";
import type { Check } from "../knowing";
import { Act, undo } from "../parts/act";
import { Actions } from "../parts/actions";
import { Card, Facts, Heading, LessonLink, Prose, Tile, Waiting } from "../parts/basics";
import { EnergyChart, Meter } from "../parts/charts";
import { Cues, Standings } from "../parts/cues";
import { Evidence } from "../parts/evidence";
import { inWords, Replacing, Sentence, Standing } from "../parts/particulars";
import { BacktestResult, CheckRecord, Findings, Legend, NO_BACKTEST, useBacktest } from "../parts/record";
import { href } from "../route";
import { useData, useSession } from "../session";
import type { Detail, Step } from "../types";
import { count, date, number, short, signed, unhidden } from "../words";
import { Reach } from "./brief";

const CHARTED = 40;
const BY_TICK = ["upkeep", "starved", "checked", "cited", "contradicts", "reconciled", "repeated"];

function cause(step: Step): string {
  const view = step.cause === "settled" ? "tasks" : BY_TICK.includes(step.cause) ? "ticks" : "records";
  return href(`/${view}/${step.record}`);
}

function TrackRecord({ lesson }: { lesson: Detail }) {
  const { tasks, broke, other_tasks, other_broke } = lesson;
  const [own, usual] = [broke / (tasks || 1), other_broke / (other_tasks || 1)];
  return (
    <Card title="Tasks that broke tests">
      {tasks ? (
        <Meter
          label={`With this lesson: ${broke} of ${number(tasks)}`}
          share={own}
          tone={own > usual ? "bad" : "good"}
        />
      ) : (
        <p class="quiet">No settled task has used it.</p>
      )}
      {other_tasks > 0 && (
        <Meter label={`Usual here: ${number(other_broke)} of ${number(other_tasks)}`} share={usual} tone="plain" />
      )}
    </Card>
  );
}

function ItsCheck({ id }: { id: string }) {
  const check = useData<Check[]>("/checks").data?.find((other) => other.id === id);
  if (!check) return null;
  return (
    <Card title="Its check in accepted changes" aside={check.course.length > 0 && <Legend />}>
      <CheckRecord check={check} />
      <Findings findings={check.findings} total={check.caught + check.overruled} />
    </Card>
  );
}

function Backtested({ id }: { id: string }) {
  const { writable } = useSession();
  const loaded = useBacktest([id]);
  if (!writable) return <p class="banner">{NO_BACKTEST}</p>;
  return (
    <Card title="What its check would have done" aside={<Legend />}>
      {loaded.data ? <BacktestResult backtest={loaded.data} /> : <Waiting on={loaded} />}
    </Card>
  );
}

function Relatives({ lesson }: { lesson: Detail }) {
  const groups: [string, (string | null)[]][] = [
    [lesson.status === "merged" ? "Merged into" : "Replaced by", [lesson.successor]],
    ["Earlier version", lesson.versions],
    ["Merged into it", lesson.absorbed],
  ];
  const named = groups.flatMap(([role, ids]) =>
    ids.flatMap((id) => lesson.related[id ?? ""] ?? []).map((other) => ({ role, other })),
  );
  if (!named.length) return null;
  return (
    <Card title="Versions and merges">
      <ul class="items">
        {named.map(({ role, other }) => (
          <li key={other.id}>
            <p class="quiet">{role}</p>
            <LessonLink lesson={other} />
          </li>
        ))}
      </ul>
    </Card>
  );
}

function History({ lesson }: { lesson: CuratedDetail }) {
  const worded = (reason: string) => inWords(reason.replace(short(lesson.id), "this version"), lesson.related);
  const steps = lesson.history.map((step) => ({ ...step, reason: worded(step.reason) }));
  // A balance that passes to the next version never fell to nothing.
  const charted = steps.filter((step, at) => step.cause !== "superseded" || at === steps.length - 1);
  return (
    <Card
      title="Energy"
      aside={<span>{charted.length > CHARTED ? `The last ${CHARTED} steps` : "Each step opens its cause"}</span>}
    >
      {charted.length > 1 && <EnergyChart steps={charted.slice(-CHARTED)} link={cause} />}
      <ol class="steps">
        {steps.toReversed().map((step, index) => (
          <li key={`${step.record}${index}`}>
            <time>{date(step.at)}</time>
            <a href={cause(step)}>
              <Prose text={step.reason} />
            </a>
            <span class={step.cause === "upkeep" ? "quiet" : step.change > 0 ? "gain" : "loss"}>
              {step.change !== 0 && signed(step.change)}
            </span>
            <strong>{step.energy.toFixed(2)}</strong>
          </li>
        ))}
      </ol>
    </Card>
  );
}

export function LessonView({ id }: { id: string }) {
  const { writable } = useSession();
  const loaded = useData<CuratedDetail>(`/lessons/${id}`);
  if (!loaded.data) return <Waiting on={loaded} />;
  const lesson = loaded.data;
  const { undoable } = lesson;
  const lasting =
    lesson.status !== "active" ? `it is ${lesson.status}` : lesson.pinned ? "it is pinned" : "its kind pays no upkeep";
  return (
    <div class="stack">
      <div class="titled quiet">
        <Standing lesson={lesson} />
        {lesson.status === "active" && (
          <p>
            <Reach id={lesson.id} />
          </p>
        )}
      </div>
      <Heading title={lesson.text}>
        {lesson.when && (
          <>
            When: <Prose text={lesson.when} />
          </>
        )}
      </Heading>
      <p class={`verdict ${lesson.status}`}>
        <Sentence text={lesson.reason} related={lesson.related} />
      </p>
      {lesson.flags.map((flag) => (
        <p key={flag.reason} class="verdict held">
          <Sentence text={flag.reason} related={lesson.related} />
        </p>
      ))}
      <Replacing lesson={lesson} />
      <div class="titled">
        <Actions lesson={lesson} all />
        {writable && undoable && <Act write={() => undo([undoable.id])}>Undo the {undoable.action}</Act>}
      </div>
      <div class="tiles">
        <Tile label="Energy" value={lesson.energy.toFixed(2)}>
          after {count(lesson.tasks, "task")}
        </Tile>
        <Tile label="Ticks left" value={lesson.ticks_left === null ? "–" : number(lesson.ticks_left)}>
          {lesson.ticks_left === null ? lasting : "if nothing else happens"}
        </Tile>
        <Tile label="Last seen" value={date(lesson.last_seen)}>
          served to an agent
        </Tile>
        <Tile label="Last earned rest" value={date(lesson.last_confirmed)}>
          by a task, a check or a person
        </Tile>
      </div>
      <div class="columns">
        <div class="stack">
          {lesson.status === "held" && lesson.forbid.length + lesson.needs.length > 0 && <Backtested id={lesson.id} />}
          <ItsCheck id={lesson.id} />
          {lesson.history.length > 0 && <History lesson={lesson} />}
          {lesson.notes.length > 0 && (
            <Card title="Notes on this machine">
              <ul class="items">
                {lesson.notes.map((note) => (
                  <li key={note.id}>
                    <p class="quiet">
                      {date(note.at)}, from {note.origin}
                    </p>
                    <Prose text={note.text} />
                  </li>
                ))}
              </ul>
            </Card>
          )}
        </div>
        <div class="stack">
          {lesson.evidence.length > 0 && (
            <Card title="Evidence">
              <Evidence citations={lesson.evidence} subjects />
            </Card>
          )}
          <Cues lesson={lesson} />
          <Standings lesson={lesson} />
          <TrackRecord lesson={lesson} />
          <Relatives lesson={lesson} />
          <Card title="Details">
            <Facts
              facts={{
                Id: <code>{lesson.id}</code>,
                Added: date(lesson.created),
                Source: lesson.source && unhidden(lesson.source),
                "Proposed from": lesson.tasks_behind.join(", "),
              }}
            />
          </Card>
        </div>
      </div>
    </div>
  );
}
