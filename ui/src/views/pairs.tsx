import { useState } from "preact/hooks";
import { post } from "../api";
import { CUE_NAMES, type Cue, type Curated, type Decided, type News, type Pair } from "../curation";
import { Act, SHARE } from "../parts/act";
import { Badge, Empty, Heading, Waiting } from "../parts/basics";
import { LessonForm } from "../parts/lesson-form";
import { PAGE, Pager } from "../parts/lists";
import { Particulars, Standing } from "../parts/particulars";
import { href } from "../route";
import { useData, useSession } from "../session";
import { snapshot } from "../snapshot";
import type { Page, Parameters } from "../types";
import { count, date, unhidden } from "../words";

const RELATIONS = {
  contradiction: "These seem to contradict each other",
  duplicate: "These say the same",
  alike: "These look alike",
};
const WORD = /([\p{L}\p{N}_]+)/u;

async function resolve({ older, newer }: Pair, kept?: Curated): Promise<News> {
  const { decisions } = await post<Decided>("/resolve", { lessons: [older.id, newer.id], keep: kept?.id ?? "both" });
  const done = kept ? "Confirmed one, and removed the other." : "Confirmed both. This pair will not be offered again.";
  return { text: `${done} ${SHARE}`, decisions, lesson: kept?.id };
}

/** With the words marked that the other text lacks. */
function Differing({ text, other }: { text: string; other: string }) {
  const theirs = new Set(other.toLowerCase().split(WORD));
  const marked = (part: string) =>
    part
      .split(WORD)
      .map((word, at) => (at % 2 && !theirs.has(word.toLowerCase()) ? <mark key={at}>{word}</mark> : word));
  const parts = unhidden(text).split(/`([^`\n]+)`/);
  return <>{parts.map((part, at) => (at % 2 ? <code key={at}>{marked(part)}</code> : marked(part)))}</>;
}

/** What would be lost with the other, beside its words. */
function lacks(lesson: Curated, other: Curated): string {
  const missing = (list: Cue | "paths") => other[list].some((each) => !lesson[list].includes(each));
  const narrower = lesson.paths.length > 0 && (!other.paths.length || missing("paths"));
  const lost = [
    narrower && (other.paths.length ? "paths" : "reach beyond these paths"),
    CUE_NAMES.some(missing) && "cues",
    lesson.ticks_left !== null && other.ticks_left === null && !other.pinned && "freedom from upkeep",
  ];
  return lost.filter(Boolean).join(" and ");
}

function Side({ pair, lesson, other }: { pair: Pair; lesson: Curated; other: Curated }) {
  const { writable } = useSession();
  const [editing, setEditing] = useState(false);
  const lasts = lesson.ticks_left ? `, which lasts ${count(lesson.ticks_left, "tick")}` : "";
  return (
    <div class="side">
      <div class="what">
        <a class="title whole" href={href(`/lessons/${lesson.id}`)}>
          <Differing text={lesson.text} other={other.text} />
        </a>
        <Particulars lesson={lesson} />
        <p>
          Added {date(lesson.created)}. Used in {count(lesson.tasks, "task")}, energy {lesson.energy.toFixed(2)}
          {lasts}.
        </p>
        <Standing lesson={lesson} />
        {lacks(lesson, other) && <p class="lacking">It lacks the other's {lacks(lesson, other)}.</p>}
      </div>
      {writable && (
        <div class="actions">
          <Act write={() => resolve(pair, lesson)} refusal={other.pinned ? "Unpin the other first." : undefined}>
            Keep only this
          </Act>
          <button type="button" onClick={() => setEditing(true)}>
            Edit
          </button>
          {other.pinned && <span class="quiet">The other is pinned.</span>}
        </div>
      )}
      {editing && <LessonForm lesson={lesson} stay close={() => setEditing(false)} />}
    </div>
  );
}

function Listing({ parameters }: { parameters: Parameters }) {
  const { writable } = useSession();
  const loaded = useData<Page<"pairs", Pair>>("/pairs", { ...parameters, limit: String(PAGE) });
  if (!loaded.data) return <Waiting on={loaded} />;
  const { pairs, total } = loaded.data;
  return (
    <>
      <p class="quiet" aria-live="polite">
        {count(total, "pair")}
        {parameters.lesson && (
          <>
            {" "}
            with that lesson. <a href={href("/pairs")}>See every pair</a>
          </>
        )}
      </p>
      {pairs.map((pair) => (
        <section key={pair.older.id + pair.newer.id} class="card pair">
          <header>
            <h2>
              {RELATIONS[pair.relation]} {pair.relation === "contradiction" && <Badge tone="warn">Conflict</Badge>}
            </h2>
            {writable && <Act write={() => resolve(pair)}>Keep both</Act>}
          </header>
          <div class="halves">
            <Side pair={pair} lesson={pair.older} other={pair.newer} />
            <Side pair={pair} lesson={pair.newer} other={pair.older} />
          </div>
        </section>
      ))}
      {!total && <Empty title="Nothing is left to compare" />}
      <Pager total={total} />
    </>
  );
}

export function Pairs({ parameters }: { parameters: Parameters }) {
  return (
    <div class="stack">
      <Heading title="Look-alikes and contradictions">
        What you keep counts as confirmed, and what you do not is removed. Words that only one side has are marked.
      </Heading>
      {snapshot || parameters.as_of ? (
        <Empty title="Lessons are compared only in today's store" />
      ) : (
        <Listing parameters={parameters} />
      )}
    </div>
  );
}
