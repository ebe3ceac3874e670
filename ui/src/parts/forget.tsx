import { useState } from "preact/hooks";
import { post } from "../api";
import type { Curated, Forgotten } from "../curation";
import { href } from "../route";
import { useData, useSession } from "../session";
import { count, short } from "../words";
import { Prose, Waiting } from "./basics";
import { Dialog, type Field } from "./dialogs";
import { Particulars, Standing } from "./particulars";

type Member = Curated & { takes: string[] };

/** The copies that live on only in these lessons. */
function mergedInto(lessons: string[], members: Member[]): string[] {
  const merged = members.filter((each) => each.status === "merged" && lessons.includes(each.successor ?? ""));
  return merged.flatMap((each) => [each.id, ...mergedInto(each.takes, members)]);
}

export function ForgetDialog({ lesson, close }: { lesson: Curated; close(): void }) {
  const { erased } = useSession();
  const family = useData<{ lessons: Member[] }>(`/lessons/${lesson.id}/family`);
  const [chosen, setCopies] = useState<string[]>();
  const members = family.data?.lessons ?? [];
  const takenBy = (id: string) => members.find((each) => each.id === id)?.takes ?? [];
  const certain = takenBy(lesson.id);
  const copies = chosen ?? mergedInto(certain, members);
  const going = new Set([...certain, ...copies.flatMap(takenBy)]);

  function toggle(id: string) {
    setCopies(going.has(id) ? copies.filter((each) => !takenBy(each).includes(id)) : [...copies, id]);
  }

  async function submit(field: Field) {
    if (!family.data) throw new Error("Wait until the lessons that would be erased are shown.");
    if (field("id").trim() !== short(lesson.id)) throw new Error(`Type ${short(lesson.id)} to confirm.`);
    const done = await post<Forgotten>(`/lessons/${lesson.id}/forget`, {
      confirm: lesson.id,
      only: true,
      also: copies,
    });
    location.hash = href("/lessons");
    erased(done);
  }

  return (
    <Dialog title="Forget for good?" verb="Erase" tone="danger" close={close} submit={submit}>
      <p>
        This erases the lesson and its versions, and cannot be undone. Git history still holds whatever was committed.
        {members.some((each) => !certain.includes(each.id)) && " Copies that you leave unticked stay."}
        {members.some((each) => each.status === "merged" && !going.has(each.id) && going.has(each.successor ?? "")) &&
          " A merged one is then listed under Removed, and not served."}
      </p>
      {!family.data && <Waiting on={family} />}
      <ul class="items family">
        {members.map((each) => (
          <li key={each.id}>
            <input
              type="checkbox"
              aria-label={`Erase ${short(each.id)}`}
              checked={going.has(each.id)}
              disabled={certain.includes(each.id)}
              onChange={() => toggle(each.id)}
            />
            <div class="what">
              <span class="whole">
                <Prose text={each.text} />
              </span>
              <Particulars lesson={each} />
              <Standing lesson={each} />
            </div>
          </li>
        ))}
      </ul>
      <label>
        <span>
          Type <code>{short(lesson.id)}</code> to confirm that {count(going.size || 1, "lesson")} will be erased
        </span>{" "}
        <input name="id" required autocomplete="off" />
      </label>
    </Dialog>
  );
}
