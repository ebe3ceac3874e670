// What brings a lesson, and the part that it played when it came.

import { useState } from "preact/hooks";
import { CUE_NAMES, CUES, type CuratedDetail } from "../curation";
import { useSession } from "../session";
import { number } from "../words";
import { Badge, Card, Facts, type Tone } from "./basics";
import { LessonForm } from "./lesson-form";
import { literals } from "./particulars";
import { Trial } from "./trial";

const STANDINGS: Record<string, [Tone, string]> = {
  caught: ["good", "It had a finding that was then put right"],
  applied: ["good", "The agent said that it used it"],
  served: ["plain", "It was served, and no more is known"],
  unrelated: ["plain", "It had nothing to do with the change"],
  ignored: ["warn", "The agent did not follow it"],
  overruled: ["bad", "Its finding was left in a sound change"],
};

export function Cues({ lesson }: { lesson: CuratedDetail }) {
  const { writable } = useSession();
  const [editing, setEditing] = useState(false);
  const { paths, names, on_code, forbid, needs } = lesson;
  const facts = {
    ...Object.fromEntries(CUE_NAMES.map((cue) => [CUES[cue][0], literals(lesson[cue])])),
    Paths: literals(paths),
    "Names, if rare": literals(names),
  };
  const edit = writable && ["active", "held"].includes(lesson.status) && (
    <button type="button" onClick={() => setEditing(true)}>
      Edit cues
    </button>
  );
  return (
    <Card title="Cues" aside={edit}>
      {Object.values(facts).some(Boolean) ? (
        <Facts facts={facts} />
      ) : (
        <p class="quiet">It has none. It comes in the brief, or when a prompt or a query fits it.</p>
      )}
      {writable && on_code.length + forbid.length + needs.length > 0 && (
        <Trial patterns={() => ({ paths, on_code, forbid, needs })} />
      )}
      {editing && <LessonForm lesson={lesson} cues close={() => setEditing(false)} />}
    </Card>
  );
}

export function Standings({ lesson }: { lesson: CuratedDetail }) {
  const had = Object.entries(STANDINGS).filter(([name]) => lesson.standings[name]);
  if (!had.length) return null;
  return (
    <Card title="Standings" aside={<span>Its part in settled tasks</span>}>
      <ul class="items parts-played">
        {had.map(([name, [tone, meaning]]) => (
          <li key={name}>
            <Badge tone={tone}>{name}</Badge>
            <span class="quiet">{meaning}</span>
            <strong>{number(lesson.standings[name] ?? 0)}</strong>
          </li>
        ))}
      </ul>
      {lesson.last_finding && <Facts facts={{ "Last finding": lesson.last_finding }} />}
    </Card>
  );
}
