// What a lesson's check would have done in past changes, or else what its code patterns would have met.

import { useEffect, useRef, useState } from "preact/hooks";
import { post } from "../api";
import type { Hits } from "../curation";
import type { Backtest } from "../knowing";
import type { Loaded } from "../session";
import { count, number, unhidden } from "../words";
import { Waiting } from "./basics";
import { BacktestResult } from "./record";

function Found({ hits }: { hits: Hits | Backtest }) {
  if ("lessons" in hits) return <BacktestResult backtest={hits} />;
  const last = `the last ${count(hits.commits, "commit")}`;
  return (
    <>
      <p>{hits.met ? `It would have come up in ${number(hits.met)} of ${last}.` : `No match in ${last}.`}</p>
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
  const [tried, setTried] = useState<Loaded<Hits | Backtest>>();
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
    const cues = JSON.parse(mine);
    const path = cues.forbid.length + cues.needs.length ? "/backtest" : "/cues/try";
    const answer = await post<Hits | Backtest>(path, cues).then(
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
