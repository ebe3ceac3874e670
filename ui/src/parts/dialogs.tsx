import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { inTurn, useBusy } from "../turns";
import { Prose } from "./basics";

export type Field = (name: string) => string;

export function fieldsOf(form: HTMLFormElement): Field {
  const fields = new FormData(form);
  return (name) => String(fields.get(name) ?? "");
}

interface DialogProps {
  title: string;
  verb: string;
  tone?: string;
  /** What is typed here is worth keeping, so only Cancel discards it. */
  precious?: boolean;
  close(): void;
  submit(field: Field): Promise<void>;
  children: ComponentChildren;
}

/** It stays open after a refusal, so that nothing typed is lost. */
export function Dialog({ title, verb, tone = "primary", precious, close, submit, children }: DialogProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  const unsaved = useRef(false);
  const [error, setError] = useState("");
  const busy = useBusy();
  useLayoutEffect(() => {
    dialog.current?.showModal();
    if (!precious) return;
    const address = location.href;
    function keep(event: Event) {
      if (!unsaved.current) return;
      event.preventDefault();
      // Back cannot be refused, only reversed before the page hears of it.
      if (event.type === "popstate") history.pushState(null, "", address);
      setError(`Your changes are not saved. Press ${verb} to keep them, or Cancel to discard them.`);
    }
    const open = new AbortController();
    const whileOpen = { signal: open.signal };
    // A browser lets a page refuse `cancel` only once, so the key is stopped before that.
    addEventListener("keydown", (event) => event.key === "Escape" && keep(event), whileOpen);
    dialog.current?.addEventListener("cancel", keep, whileOpen);
    addEventListener("popstate", keep, whileOpen);
    addEventListener("beforeunload", keep, whileOpen);
    return () => open.abort();
  }, []);

  function send(event: SubmitEvent) {
    event.preventDefault();
    const field = fieldsOf(event.target as HTMLFormElement);
    inTurn(() => {
      unsaved.current = false;
      return submit(field);
    }).catch((refusal: Error) => {
      unsaved.current = true;
      setError(refusal.message);
    });
  }

  function noteTyping() {
    unsaved.current = true;
  }

  return (
    <dialog ref={dialog} onClose={close} aria-label={title}>
      <form onSubmit={send} onInput={noteTyping}>
        <h2>{title}</h2>
        {children}
        <div class="closing">
          {error && (
            <p class="banner bad" role="alert">
              <Prose text={error} />
            </p>
          )}
          <div class="actions">
            <button type="button" onClick={() => dialog.current?.close()}>
              Cancel
            </button>
            <button type="submit" class={tone} aria-disabled={busy}>
              {verb}
            </button>
          </div>
        </div>
      </form>
    </dialog>
  );
}
