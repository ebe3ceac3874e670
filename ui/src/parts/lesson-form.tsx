import { useState } from "preact/hooks";
import { post } from "../api";
import { CUE_NAMES, CUES, type Curated, type News, type Saved } from "../curation";
import { href } from "../route";
import { useSession } from "../session";
import { KINDS } from "../types";
import { SHARE } from "./act";
import { Dialog, type Field, fieldsOf } from "./dialogs";
import { Trial } from "./trial";

const MASK = "[masked: ";
const masks = (...texts: (string | null)[]) => texts.join().split(MASK).length;

/** A pattern is kept as it was typed, since its spaces count. */
function listsOf(field: Field) {
  const lines = (name: string) =>
    field(name)
      .split(/\r?\n/)
      .filter((line) => line.trim());
  return Object.fromEntries(["paths", ...CUE_NAMES].map((name) => [name, lines(name)]));
}

function outcome(saved: Saved, field: Field): News {
  const held = saved.status === "held" && `No agent is served it yet. ${saved.reason}`;
  const masked = masks(saved.text, saved.when) > masks(field("text"), field("when"));
  const flagged = (kind: string) => saved.flags.some((flag) => flag.kind === kind);
  const closest = saved.look_alikes.find((other) => other.relation === "contradiction") ?? saved.look_alikes[0];
  const opening = closest?.text.replace(/^(.{120}).+/su, "$1…");
  const cautions = [
    saved.duplicate && "Nothing was added: the store has that lesson already.",
    held,
    masked && "What looked like a secret was masked before it was stored.",
    closest && `It ${closest.relation === "contradiction" ? "seems to contradict" : "looks like"} “${opening}”`,
    !closest && flagged("contradicts") && "It still seems to contradict another lesson.",
    flagged("unapproved") && "Its check still only reminds, until you approve it.",
    ...saved.warnings,
  ].filter(Boolean);
  const stored = saved.duplicate || held || masked ? [] : ["Saved."];
  const compare = Boolean(closest) && saved.status === "active";
  if (cautions.length) return { text: [...stored, ...cautions].join(" "), tone: "warn", lesson: saved.id, compare };
  return { text: `Saved. ${SHARE}`, lesson: saved.id };
}

interface FormProps {
  lesson?: Curated;
  /** Open the cues even if it has none. */
  cues?: boolean;
  /** Do not go to the lesson's page afterwards. */
  stay?: boolean;
  close(): void;
}

export function LessonForm({ lesson, cues, stay, close }: FormProps) {
  const { announce } = useSession();
  const [kind, setKind] = useState(lesson?.kind ?? "fact");
  // An input drops line breaks, which would join two words.
  const shownWhen = lesson?.when?.replaceAll("\n", " ") ?? "";

  async function submit(field: Field) {
    const when = field("when") === shownWhen ? (lesson?.when ?? "") : field("when");
    const fields = { text: field("text"), when, kind, ...listsOf(field) };
    const saved = await post<Saved>(lesson ? `/lessons/${lesson.id}/edit` : "/lessons", fields);
    close();
    if (!stay) location.hash = href(`/lessons/${saved.id}`);
    announce(outcome(saved, field));
  }

  return (
    <Dialog title={lesson ? "Write a new version" : "Add a lesson"} verb="Save" precious close={close} submit={submit}>
      <label>
        What was learned <textarea name="text" rows={4} required defaultValue={lesson?.text} />
      </label>
      <div class="halves">
        <label>
          When it applies <input name="when" defaultValue={shownWhen} placeholder="Optional" />
        </label>
        <label>
          Kind, which sets its upkeep
          <select value={kind} onChange={(event) => setKind(event.currentTarget.value)}>
            {KINDS.map((each) => (
              <option key={each}>{each}</option>
            ))}
          </select>
        </label>
      </div>
      <label>
        Paths, one glob a line{" "}
        <textarea
          name="paths"
          class="code"
          rows={2}
          defaultValue={lesson?.paths.join("\n")}
          placeholder="Optional, such as src/**/*.py"
        />
      </label>
      <details open={cues || CUE_NAMES.some((cue) => lesson?.[cue].length)}>
        <summary>
          Cues <span class="quiet">bring it or check it while the agent works. One RE2 pattern or glob a line.</span>
        </summary>
        <div class="halves">
          {CUE_NAMES.map((cue, index) => (
            <label key={cue}>
              <span>
                {CUES[cue][0]} <span class="quiet">{CUES[cue][1].toLowerCase()}</span>
              </span>
              <textarea
                name={cue}
                class="code"
                rows={2}
                spellcheck={false}
                autofocus={cues && !index}
                defaultValue={lesson?.[cue].join("\n")}
              />
            </label>
          ))}
        </div>
        <Trial patterns={(button) => listsOf(fieldsOf(button.form as HTMLFormElement))} />
      </details>
    </Dialog>
  );
}
