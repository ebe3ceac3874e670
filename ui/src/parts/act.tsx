import type { ComponentChildren } from "preact";
import { post } from "../api";
import type { Decided, News } from "../curation";
import { useSession } from "../session";
import { inTurn, useBusy } from "../turns";
import { count } from "../words";

export const SHARE = "Commit `.darwin-memo/` to share it.";

interface ActProps {
  write(): Promise<News>;
  tone?: string;
  /** Why it cannot be done. */
  refusal?: string;
  children: ComponentChildren;
}

/** Writes in its turn, and announces the outcome. */
export function useWrite() {
  const { announce } = useSession();
  return (write: () => Promise<News>) =>
    inTurn(async () => announce(await write())).catch((error: Error) => announce({ text: error.message, tone: "bad" }));
}

/** A button that writes: once for a double click, and once for a key that is held down. */
export function Act({ write, tone, refusal, children }: ActProps) {
  const [busy, run] = [useBusy(), useWrite()];
  return (
    <button
      type="button"
      class={tone}
      aria-disabled={busy}
      disabled={Boolean(refusal)}
      title={refusal}
      onKeyDown={(event) => event.repeat && event.key === "Enter" && event.preventDefault()}
      onClick={(event) => event.detail > 1 || run(write)}
    >
      {children}
    </button>
  );
}

export async function undo(decisions: string[]): Promise<News> {
  const { lessons } = await post<Decided>("/undo", { decisions });
  return { text: `Undone: ${count(lessons.length, "lesson")} ${lessons[1] ? "are as they were" : "is as it was"}.` };
}
