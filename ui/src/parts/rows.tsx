import { href } from "../route";
import type { Lesson, Need, Row } from "../types";
import { count, NEEDS } from "../words";
import { Actions } from "./actions";
import { Badge, Prose, type Tone } from "./basics";
import { Sparkline } from "./charts";

const TONES: Record<string, Tone> = { active: "good", held: "warn", removed: "bad" };

export function Standing({ lesson, needs = [] }: { lesson: Lesson; needs?: Need[] }) {
  return (
    <span class="badges">
      {!needs.length && <Badge tone={TONES[lesson.status]}>{lesson.status}</Badge>}
      {needs.map((need) => (
        <Badge key={need} tone="warn">
          {NEEDS[need]}
        </Badge>
      ))}
      {lesson.pinned && <Badge>pinned</Badge>}
      <span>
        {lesson.kind} · from {lesson.origin}
      </span>
    </span>
  );
}

/** With `deciding`, a row has its buttons, and all that an agent would be served. */
export function LessonRows({ lessons, deciding = false }: { lessons: Row[]; deciding?: boolean }) {
  return (
    <ul class="rows">
      {lessons.map((row) => (
        <li key={row.id}>
          <div class="what">
            <a
              class={deciding && row.status === "held" ? "title whole" : "title clamp"}
              href={href(`/lessons/${row.id}`)}
            >
              <Prose text={row.text} />
            </a>
            {deciding && row.status === "held" && row.when && (
              <p>
                When: <Prose text={row.when} />
              </p>
            )}
            <p>{(deciding && row.flags.map((flag) => flag.reason).join(" ")) || row.reason}</p>
            <Standing lesson={row} needs={row.needs} />
          </div>
          {!deciding && (
            <div class="energy">
              <Sparkline values={row.spark} tone={TONES[row.status] ?? "plain"} />
              <div>
                <strong>{row.energy.toFixed(2)}</strong>
                <span>{row.ticks_left === null ? "energy" : `${count(row.ticks_left, "tick")} left`}</span>
              </div>
            </div>
          )}
          {deciding && <Actions lesson={row} />}
        </li>
      ))}
    </ul>
  );
}
