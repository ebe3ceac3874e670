// What a person needs to know of a lesson, beside its text, to decide on it.

import { CUE_NAMES, CUES, type Curated, type Related } from "../curation";
import { href } from "../route";
import type { Mention, Need } from "../types";
import { NEEDS, number, short, unhidden } from "../words";
import { Badge, Facts, Prose, type Tone } from "./basics";
import { Evidence } from "./evidence";

export const TONES: Record<string, Tone> = { active: "good", held: "warn", removed: "bad" };
const QUOTED = 70;

export function Standing({ lesson, needs = [] }: { lesson: Curated; needs?: Need[] }) {
  const { caught, overruled } = lesson.standings;
  return (
    <span class="badges">
      {!needs.length && <Badge tone={TONES[lesson.status]}>{lesson.status}</Badge>}
      {needs.map((need) => (
        <Badge key={need} tone="warn">
          {NEEDS[need]}
        </Badge>
      ))}
      {lesson.pinned && <Badge>pinned</Badge>}
      {CUE_NAMES.map((cue) => lesson[cue].length > 0 && <Badge key={cue}>{CUES[cue][0]}</Badge>)}
      {caught && <Badge tone="good">caught {number(caught)}</Badge>}
      {overruled && <Badge tone="bad">overruled {number(overruled)}</Badge>}
      <span>
        {lesson.kind} · from {lesson.origin}
      </span>
    </span>
  );
}

export function literals(texts: string[]) {
  return (
    texts.length > 0 && (
      <span class="literals">
        {texts.map((text) => (
          <code key={text}>{unhidden(text)}</code>
        ))}
      </span>
    )
  );
}

/** All that an agent would be served with the text. */
export function Particulars({ lesson }: { lesson: Curated }) {
  return (
    <Facts
      facts={{
        When: lesson.when && <Prose text={lesson.when} />,
        Paths: literals(lesson.paths),
        ...Object.fromEntries(CUE_NAMES.map((cue) => [CUES[cue][0], literals(lesson[cue])])),
        Source: lesson.source && unhidden(lesson.source),
        Evidence: lesson.evidence.length > 0 && <Evidence citations={lesson.evidence} />,
      }}
    />
  );
}

export function Replacing({ lesson }: { lesson: Curated & { related: Related } }) {
  const old = lesson.related[lesson.would_replace ?? ""];
  if (!old) return null;
  return (
    <div class="replacing warn">
      <strong>
        {lesson.status === "held" ? "Approving" : "Restoring"} it replaces{" "}
        {old.pinned ? "this pinned lesson, and takes its pin" : `this ${old.status} lesson`}:
      </strong>
      <a class="whole" href={href(`/lessons/${old.id}`)}>
        <Prose text={old.text} />
      </a>
    </div>
  );
}

function opening(text: string): string {
  const letters = [...unhidden(text).replaceAll("`", "").replace(/\s+/g, " ")];
  return `“${letters.length > QUOTED ? `${letters.slice(0, QUOTED).join("")}…` : letters.join("").replace(/\.$/, "")}”`;
}

/** A sentence in pieces: its own words, and the lessons that it names by id. */
function pieces(text: string, related: Related): (string | Mention)[] {
  const others = Object.values(related).filter((each) => !/^\((forgotten|not in this store)\)$/.test(each.text));
  if (!others.length) return [text];
  const ids = new RegExp(`\\b(${others.map((each) => short(each.id)).join("|")})\\b`);
  return text.split(ids).map((part) => others.find((each) => short(each.id) === part) ?? part);
}

/** With other lessons' opening words in place of their ids. */
export function inWords(text: string, related: Related): string {
  return pieces(text, related)
    .map((piece) => (typeof piece === "string" ? piece : opening(piece.text)))
    .join("");
}

/** Likewise, and each leads to its lesson. */
export function Sentence({ text, related }: { text: string; related: Related }) {
  return (
    <>
      {pieces(text, related).map((piece, at) =>
        typeof piece === "string" ? (
          <Prose key={at} text={piece} />
        ) : (
          <a key={at} href={href(`/lessons/${piece.id}`)}>
            {opening(piece.text)}
          </a>
        ),
      )}
    </>
  );
}
