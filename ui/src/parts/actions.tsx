import { useState } from "preact/hooks";
import { post } from "../api";
import { useSession } from "../session";
import type { Lesson } from "../types";
import { short } from "../words";
import { ForgetDialog, LessonForm } from "./dialogs";

const DONE = {
  Approve: "Approved",
  Reject: "Rejected",
  Confirm: "Confirmed",
  Refute: "Refuted",
  Pin: "Pinned",
  Unpin: "Unpinned",
  Remove: "Removed",
  Restore: "Restored",
};
type Decision = keyof typeof DONE;

function decisions(lesson: Lesson, all: boolean): Decision[] {
  if (lesson.status === "held") return ["Approve", "Reject"];
  if (lesson.status !== "active") return lesson.status === "superseded" ? [] : ["Restore"];
  if (lesson.pinned) return all ? ["Confirm", "Refute", "Unpin"] : ["Confirm"];
  return all ? ["Confirm", "Refute", "Pin", "Remove"] : ["Confirm", "Remove"];
}

/** In a list, only the decisions that settle what the lesson is listed for. */
export function Actions({ lesson, all = false }: { lesson: Lesson; all?: boolean }) {
  const { writable, announce } = useSession();
  const [dialog, setDialog] = useState("");
  const [busy, setBusy] = useState(false);
  if (!writable) return null;

  async function decide(decision: Decision) {
    if (busy) return;
    setBusy(true);
    await post(`/lessons/${lesson.id}/${decision.toLowerCase()}`).then(
      () => announce(`${DONE[decision]} ${short(lesson.id)}. Commit \`.darwin-memo/\` to share it.`),
      (error: Error) => announce(error.message),
    );
    setBusy(false);
  }

  const close = () => setDialog("");
  return (
    <div class="actions">
      {decisions(lesson, all).map((decision) => (
        <button
          key={decision}
          type="button"
          class={all && ["Approve", "Restore"].includes(decision) ? "primary" : undefined}
          onClick={() => decide(decision)}
        >
          {decision}
        </button>
      ))}
      {all && ["active", "held"].includes(lesson.status) && (
        <button type="button" onClick={() => setDialog("edit")}>
          Edit
        </button>
      )}
      {all && !lesson.draft && (
        <button type="button" class="danger" onClick={() => setDialog("forget")}>
          Forget…
        </button>
      )}
      {dialog === "edit" && <LessonForm lesson={lesson} close={close} />}
      {dialog === "forget" && <ForgetDialog lesson={lesson} close={close} />}
    </div>
  );
}
