import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { post } from "../api";
import { href } from "../route";
import { useData, useSession } from "../session";
import { KINDS, type Lesson } from "../types";
import { count, short } from "../words";
import { Prose, Waiting } from "./basics";

interface DialogProps {
  title: string;
  verb: string;
  tone?: string;
  close(): void;
  submit(field: (name: string) => string): Promise<void>;
  children: ComponentChildren;
}

/** It stays open after a refusal, so that nothing typed is lost. */
function Dialog({ title, verb, tone = "primary", close, submit, children }: DialogProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  const [error, setError] = useState("");
  useLayoutEffect(() => dialog.current?.showModal(), []);

  function send(event: SubmitEvent) {
    event.preventDefault();
    const fields = new FormData(event.target as HTMLFormElement);
    submit((name) => String(fields.get(name))).catch((refusal: Error) => setError(refusal.message));
  }

  return (
    <dialog ref={dialog} onClose={close} aria-label={title}>
      <form onSubmit={send}>
        <h2>{title}</h2>
        {children}
        {error && (
          <p class="banner bad" role="alert">
            <Prose text={error} />
          </p>
        )}
        <div class="actions">
          <button type="button" onClick={() => dialog.current?.close()}>
            Cancel
          </button>
          <button type="submit" class={tone}>
            {verb}
          </button>
        </div>
      </form>
    </dialog>
  );
}

export function LessonForm({ lesson, close }: { lesson?: Lesson; close(): void }) {
  const { announce } = useSession();
  const [kind, setKind] = useState(lesson?.kind ?? "fact");

  async function submit(field: (name: string) => string) {
    const fields = { text: field("text"), when: field("when"), kind, paths: field("paths").split(/\r?\n/) };
    const saved = await post<Lesson>(lesson ? `/lessons/${lesson.id}/edit` : "/lessons", fields);
    close();
    location.hash = href(`/lessons/${saved.id}`);
    announce(saved.duplicate ? "The store has that lesson already." : "Saved. Commit `.darwin-memo/` to share it.");
  }

  return (
    <Dialog title={lesson ? "Write a new version" : "Add a lesson"} verb="Save" close={close} submit={submit}>
      <label>
        What was learned <textarea name="text" rows={4} required defaultValue={lesson?.text} />
      </label>
      <label>
        When it applies <input name="when" defaultValue={lesson?.when ?? ""} placeholder="Optional" />
      </label>
      <label>
        Kind, which sets its upkeep
        <select value={kind} onChange={(event) => setKind(event.currentTarget.value)}>
          {KINDS.map((each) => (
            <option key={each}>{each}</option>
          ))}
        </select>
      </label>
      <label>
        Paths, one glob a line{" "}
        <textarea name="paths" rows={2} defaultValue={lesson?.paths.join("\n")} placeholder="Optional" />
      </label>
    </Dialog>
  );
}

export function ForgetDialog({ lesson, close }: { lesson: Lesson; close(): void }) {
  const { announce } = useSession();
  const family = useData<{ lessons: Lesson[] }>(`/lessons/${lesson.id}/family`);

  async function submit(field: (name: string) => string) {
    if (field("id").trim() !== short(lesson.id)) throw new Error(`Type ${short(lesson.id)} to confirm.`);
    type Forgotten = { forgotten: string[]; notice: string; derived: { id: string; erased: boolean }[] };
    const done = await post<Forgotten>(`/lessons/${lesson.id}/forget`, { confirm: lesson.id });
    const left = done.derived.filter((trace) => !trace.erased).map((trace) => trace.id);
    location.hash = href("/lessons");
    announce(
      `Erased ${count(done.forgotten.length, "lesson")}. ${left.length ? `See also: ${left.join(", ")}. ` : ""}${done.notice}`,
    );
  }

  return (
    <Dialog title="Forget for good?" verb="Erase" tone="danger" close={close} submit={submit}>
      <p>This erases the text below, and cannot be undone. Git history still holds whatever was committed.</p>
      {family.data ? (
        <ul class="items">
          {family.data.lessons.map((each) => (
            <li key={each.id} class="clamp">
              <Prose text={each.text} />
            </li>
          ))}
        </ul>
      ) : (
        <Waiting on={family} />
      )}
      <label>
        <span>
          Type <code>{short(lesson.id)}</code> to confirm
        </span>{" "}
        <input name="id" required autocomplete="off" />
      </label>
    </Dialog>
  );
}
