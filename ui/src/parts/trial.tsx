// What a lesson's patterns and needed files would have met in past commits.

import { useEffect, useRef, useState } from "preact/hooks";
import { post } from "../api";
import type { Hits } from "../curation";
import type { Loaded } from "../session";
import { count, number, unhidden } from "../words";
import { Waiting } from "./basics";

function Found({ hits }: { hits: Hits }) {
  const last = `the last ${count(hits.commits, "commit")}`;
  const found = hits.findings ? `, with ${count(hits.findings, "finding")} in ${number(hits.faulted)}` : "";
  const caught = hits.caught ? ` It would have caught ${count(hits.caught, "draft")}.` : "";
  return (
    <>
      <p>
        {hits.met
          ? `It would have come up in ${number(hits.met)} of ${last}${found}.${caught}`
          : `No match in ${last}.`}
      </p>
      <ul class="samples">
        {hits.samples.map(({ commit, path, line, code }) => (
          <li key={commit}>
            <span class="quiet">
              {commit} {line === null ? path : `${path}:${line}`}
            </span>
            <code>{unhidden(code)}</code>
          </li>
        ))}
      </ul>
    </>
  );
}

export function Trial({ patterns }: { patterns(button: HTMLButtonElement): object }) {
  const [tried, setTried] = useState<Loaded<Hits>>();
  const button = useRef<HTMLButtonElement>(null);
  const asked = useRef("");
  const current = () => JSON.stringify(patterns(button.current as HTMLButtonElement));

  // A result must not stand beside patterns that it is not about.
  useEffect(() => {
    const form = button.current?.form;
    const outdate = () => asked.current === current() || setTried(undefined);
    form?.addEventListener("input", outdate);
    return () => form?.removeEventListener("input", outdate);
  }, []);

  useEffect(() => {
    if (tried) button.current?.parentElement?.scrollIntoView({ block: "nearest" });
  }, [tried]);

  async function run() {
    const mine = current();
    asked.current = mine;
    setTried({});
    const answer = await post<Hits>("/cues/try", JSON.parse(mine)).then(
      (data) => ({ data }),
      (error: Error) => ({ error: error.message }),
    );
    if (button.current && mine === current()) setTried(answer);
  }

  return (
    <div class="trial">
      <button ref={button} type="button" onClick={run}>
        Try on past commits
      </button>
      <div aria-live="polite">{tried && (tried.data ? <Found hits={tried.data} /> : <Waiting on={tried} />)}</div>
    </div>
  );
}
