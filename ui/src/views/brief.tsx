// The brief as an agent gets it, and its room.

import type { Brief, InLine } from "../knowing";
import { Badge, Card, Empty, LessonLink, Prose } from "../parts/basics";
import { Meter } from "../parts/charts";
import { href, refine, route } from "../route";
import { useData, useSession } from "../session";
import { count, number, short, unhidden } from "../words";

const FIRST_LETTERS = 900;
const FIRST_LESSONS = 8;

/** How many lessons are shown before the fold. */
function unfolded(lessons: Brief["lessons"]): number {
  let letters = 0;
  const last = lessons.findIndex((lesson) => {
    letters += lesson.text.length;
    return letters > FIRST_LETTERS;
  });
  return Math.min(FIRST_LESSONS, last < 0 ? lessons.length : last + 1);
}

function Entries({ lessons, remarks }: Pick<Brief, "lessons" | "remarks">) {
  return (
    <ul class="items entries">
      {lessons.map(({ id, text, paths, vouched }) => (
        <li key={id}>
          <a href={href(`/lessons/${id}`)}>
            <code>{short(id)}</code>
          </a>
          <div>
            {!vouched && <Badge>an agent's note</Badge>} <Prose text={text} />{" "}
            {paths.length > 0 && (
              <span class="quiet scope">
                (For {unhidden(paths.slice(0, 2).join(", "))}
                {paths.length > 2 && ", ..."})
              </span>
            )}
            {remarks[id]?.map((remark) => (
              <p key={remark} class={remark.startsWith("Caution") ? "quiet caution" : "quiet"}>
                <Prose text={remark} />
              </p>
            ))}
          </div>
        </li>
      ))}
    </ul>
  );
}

function Clients({ clients }: Pick<Brief, "clients">) {
  return (
    <select
      aria-label="Client"
      value={route().parameters.client ?? ""}
      onChange={(event) => refine({ client: event.currentTarget.value })}
    >
      <option value="">Any client</option>
      {clients.map((client) => (
        <option key={client}>{client}</option>
      ))}
    </select>
  );
}

export function BriefCard({ brief }: { brief: Brief }) {
  const { writable } = useSession();
  const { lessons, remarks, loaded } = brief;
  const first = unfolded(lessons);
  return (
    <Card title="The brief" aside={writable && <Clients clients={brief.clients} />}>
      {brief.holdout && (
        <p class="banner warn">Work that begins here is in the holdout, so it gets only pinned lessons.</p>
      )}
      {!lessons.length && <Empty title="The brief is empty" />}
      <Entries lessons={lessons.slice(0, first)} remarks={remarks} />
      {lessons.length > first && (
        <details class="fold">
          <summary>{count(lessons.length - first, "more lesson")}</summary>
          <Entries lessons={lessons.slice(first)} remarks={remarks} />
        </details>
      )}
      {brief.text && (
        <details class="fold">
          <summary>Word for word</summary>
          <pre class="verbatim">{unhidden(brief.text)}</pre>
        </details>
      )}
      {loaded > 0 && <p class="fold quiet">The client loads {count(loaded, "more lesson")} from files itself.</p>}
      {!writable && (
        <p class="fold quiet">Worked out from the records. Rule files and settings may have differed for the agent.</p>
      )}
    </Card>
  );
}

function Line({ title, note, lessons }: { title: string; note: string; lessons: InLine[] }) {
  return (
    <div class="queue">
      <p>
        <strong>{title}:</strong> <span class="quiet">{note}</span>
      </p>
      <ul>
        {lessons.map((lesson) => (
          <li key={lesson.id}>
            <LessonLink lesson={lesson} />
            <span class="quiet">{count(lesson.tokens, "token")}</span>
          </li>
        ))}
      </ul>
    </div>
  );
}

/** For an active lesson. */
export function Reach({ id }: { id: string }) {
  const brief = useData<Brief>("/brief").data;
  if (!brief) return null;
  if (brief.lessons.some((lesson) => lesson.id === id)) return <span>In the brief</span>;
  if (brief.waiting.includes(id)) return <span>The brief has no room for it, so it comes when the work meets it</span>;
  return <Prose text={`Not in the brief: \`darwin-memo why ${short(id)}\` gives the reason`} />;
}

export function RoomCard({ brief }: { brief: Brief }) {
  const { lessons, tokens, budget, left_out, run_out } = brief;
  const label = `${count(lessons.length, "lesson")}, about ${number(tokens)} of ${count(budget, "token")}`;
  const later = `${number(left_out)} left out, to come when the work meets ${left_out > 1 ? "them" : "it"}.`;
  const spare = `${number(run_out)} out of energy, and last in line.`;
  return (
    <Card title="Room">
      <Meter label={label} share={Math.min(1, tokens / (budget || 1))} tone={left_out ? "warn" : "good"} />
      <Line title="Next in line" note={left_out ? later : "no lesson is left out."} lessons={brief.next_in} />
      <Line
        title="Next to go"
        note={run_out ? spare : "no lesson waits to give up its room."}
        lessons={brief.next_out}
      />
    </Card>
  );
}
