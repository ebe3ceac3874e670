import { useState } from "preact/hooks";
import { post } from "../api";
import type { Curated, Decided, News } from "../curation";
import { href } from "../route";
import { useSession } from "../session";
import { count } from "../words";
import { Act, SHARE } from "./act";
import { ForgetDialog } from "./forget";
import { LessonForm } from "./lesson-form";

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

const flagged = (lesson: Curated, kind: string) => lesson.flags.some((flag) => flag.kind === kind);

function open(lesson: Curated): Decision[] {
  if (lesson.status === "held") return ["Approve", "Reject"];
  if (lesson.status !== "active") return lesson.status === "superseded" ? [] : ["Restore"];
  const first: Decision[] = flagged(lesson, "unapproved") ? ["Approve"] : [];
  return [...first, "Confirm", "Refute", ...((lesson.pinned ? ["Unpin"] : ["Pin", "Remove"]) as Decision[])];
}

/** Those that settle what a lesson is listed for. A contradiction is settled side by side. */
function settling(lesson: Curated): Decision[] {
  const elsewhere = flagged(lesson, "unapproved") || flagged(lesson, "contradicts") ? "Confirm" : "";
  return open(lesson).filter((decision) => !["Refute", "Pin", "Unpin", elsewhere].includes(decision));
}

export async function decide(decision: Decision, chosen: (Partial<Curated> & { id: string })[]): Promise<News> {
  const body = { action: decision.toLowerCase(), lessons: chosen.map((each) => each.id) };
  const { lessons, decisions } = await post<Decided>("/decisions", body);
  const replaced = ["Approve", "Restore"].includes(decision) ? chosen.filter((each) => each.would_replace).length : 0;
  const waiting = lessons.filter((each) => each.flags.length).length;
  const doomed = lessons.filter((each) => each.ticks_left === 1 && each.held_by === "nothing").length;
  const said = [
    `${DONE[decision]} ${count(lessons.length, "lesson")}${replaced ? `, in place of ${count(replaced, "other")}` : ""}.`,
    waiting && `${waiting} still flagged.`,
    doomed && `${doomed} will go at the next tick, unless a pending task uses it.`,
    SHARE,
  ];
  const only = lessons.length === 1 && !lessons[0]?.draft ? lessons[0]?.id : undefined;
  return { text: said.filter(Boolean).join(" "), tone: waiting || doomed ? "warn" : "good", decisions, lesson: only };
}

/** The decisions that are open for every one of the lessons. */
export function BulkActions({ lessons, done }: { lessons: Curated[]; done(): void }) {
  const shared = (Object.keys(DONE) as Decision[]).filter((each) => lessons.every((one) => open(one).includes(each)));
  async function write(decision: Decision) {
    const news = await decide(decision, lessons);
    done();
    return news;
  }
  return (
    <div class="actions">
      {shared.map((decision) => (
        <Act key={decision} write={() => write(decision)}>
          {decision} {lessons.length}
        </Act>
      ))}
      {!shared.length && <span class="quiet">No decision applies to all of these.</span>}
    </div>
  );
}

export function Actions({ lesson, all = false }: { lesson: Curated; all?: boolean }) {
  const { writable } = useSession();
  const [dialog, setDialog] = useState("");
  if (!writable) return null;
  const close = () => setDialog("");
  return (
    <div class="actions">
      {flagged(lesson, "contradicts") && (
        <a class="button" href={href("/pairs", { lesson: lesson.id })}>
          Compare
        </a>
      )}
      {(all ? open : settling)(lesson).map((decision) => (
        <Act
          key={decision}
          tone={all && ["Approve", "Restore"].includes(decision) ? "primary" : undefined}
          write={() => decide(decision, [lesson])}
        >
          {decision}
        </Act>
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
