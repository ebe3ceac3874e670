// What the last action did, and what a forget could not reach.

import { useLayoutEffect } from "preact/hooks";
import type { Forgotten, News } from "../curation";
import { href, route } from "../route";
import { count } from "../words";
import { Act, undo, useWrite } from "./act";
import { Prose } from "./basics";

const TOAST_MS = 6000;
const LEADS = { good: "✓", warn: "Note:", bad: "Not done:" };

export function Toast({ news, dismiss }: { news: News; dismiss(): void }) {
  const { text, tone = "good", decisions = [], lesson, compare } = news;
  const run = useWrite();
  useLayoutEffect(() => {
    const timer = tone === "good" && !decisions.length ? setTimeout(dismiss, TOAST_MS) : undefined;
    // On another page the key would undo what nobody is looking at.
    const decidedOn = route().path;
    function onKey(event: KeyboardEvent) {
      const typing = (event.target as Element).closest("dialog, input:not([type=checkbox])");
      const isUndo = event.key === "z" && (event.ctrlKey || event.metaKey) && !event.shiftKey;
      if (decisions.length && isUndo && !typing && route().path === decidedOn) {
        run(() => undo(decisions));
      }
    }
    addEventListener("keydown", onKey);
    return () => {
      clearTimeout(timer);
      removeEventListener("keydown", onKey);
    };
  }, [news]);
  return (
    <div class={`toast news ${tone}`} role={tone === "bad" ? "alert" : undefined}>
      <p>
        <strong>{LEADS[tone]}</strong> <Prose text={text} />{" "}
        {compare ? (
          <a href={href("/pairs", { lesson })}>Compare</a>
        ) : (
          lesson && route().path !== `/lessons/${lesson}` && <a href={href(`/lessons/${lesson}`)}>Open it</a>
        )}
      </p>
      {decisions.length > 0 && <Act write={() => undo(decisions)}>Undo</Act>}
      <button type="button" aria-label="Dismiss" onClick={dismiss}>
        ×
      </button>
    </div>
  );
}

export function Remains({ of, dismiss }: { of: Forgotten; dismiss(): void }) {
  const left = of.derived.filter((trace) => !trace.erased);
  const cleaned = of.derived.filter((trace) => trace.erased && trace.kind === "file").map((trace) => trace.id);
  return (
    <section class="card remains warn">
      <header>
        <h2>Erased {count(of.forgotten.length, "lesson")}. Where the text still stands:</h2>
        <button type="button" onClick={dismiss}>
          Done with these
        </button>
      </header>
      <ul class="items">
        {left.map(({ kind, id, advice }) => (
          <li key={id}>
            {kind === "lesson" ? <a href={href(`/lessons/${id}`)}>Another lesson</a> : <code>{`${kind} ${id}`}</code>}:{" "}
            <Prose text={advice} />
          </li>
        ))}
        <li>{of.notice}</li>
      </ul>
      <p class="quiet">
        {cleaned.length > 0 && `It was also taken out of ${cleaned.join(", ")}. `}
        {of.adapters_deleted > 0 && "Weights that had learned it were deleted. "}
        Teammates keep it until you commit and push, and they pull.
      </p>
    </section>
  );
}
