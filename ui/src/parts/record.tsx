// A check's record over time: from the ticks, or from a backtest.

import type { Backtest, Check, Fate, Finding, Stretch, Tested } from "../knowing";
import { useData, useSession } from "../session";
import { count, date, number, unhidden } from "../words";
import { Badge, Prose } from "./basics";
import { ChangeLinks, Place } from "./sources";

const FATES: Record<Fate, string> = { kept: "kept", caught: "caught a draft", overruled: "overruled" };
const NAMES = Object.keys(FATES) as Fate[];
const LISTED = 3;
const VERDICTS = {
  stays: "On this record the tick keeps the lesson and its check.",
  reminds: "Most of its recent findings were merged unmended: the tick keeps the lesson, and its check only reminds.",
  goes: "Hardly any recent change did as it says: the tick removes such a lesson, unless it is pinned or a rule.",
  untested: "No change put it to the test.",
};

function inWords(stretch: Stretch): string {
  const { first, last, until } = stretch;
  const had = NAMES.filter((fate) => stretch[fate]).map((fate) => `${stretch[fate]} ${fate}`);
  return `${first === last ? first : `${first} to ${last}`}, ${date(until)}: ${had.join(", ")}`;
}

/** Catches rise above the line, and overrulings hang below it, so that colour is not all that tells them apart. */
export function Strip({ course }: { course: Stretch[] }) {
  const [oldest, newest] = [course[0], course.at(-1)];
  if (!oldest || !newest) return null;
  const each = newest.kept + newest.caught + newest.overruled;
  const height = (changes: number) => (changes ? `${6 + (changes / each) * 8}px` : 0);
  const period = oldest.since === newest.until ? date(newest.until) : `${date(oldest.since)} to ${date(newest.until)}`;
  return (
    <figure class="strip">
      <div>
        {course.map((stretch) => (
          <div key={stretch.last} role="img" aria-label={inWords(stretch)} title={inWords(stretch)}>
            <i class="caught" style={{ height: height(stretch.caught) }} />
            <i class={stretch.kept + stretch.caught ? "kept" : "unkept"} />
            <i class="overruled" style={{ height: height(stretch.overruled) }} />
          </div>
        ))}
      </div>
      <figcaption>
        {period}
        {each > 1 && `, ${each} changes a mark`}
      </figcaption>
    </figure>
  );
}

export function Legend() {
  return (
    <p class="legend fates">
      {NAMES.map((fate) => (
        <span key={fate}>
          <i class={fate} /> {FATES[fate]}
        </span>
      ))}
    </p>
  );
}

/** Newest first. A tick's record has no commit in which a caught line can still be seen. */
export function Findings({ findings, total }: { findings: Finding[]; total: number }) {
  return (
    <ul class="samples findings">
      {findings.toReversed().map(({ fate, commit, pull_request, where, code }) => (
        <li key={commit}>
          <span>
            <Badge tone={fate === "caught" ? "good" : "bad"}>{fate}</Badge>{" "}
            <ChangeLinks commit={commit} pull_request={pull_request} />{" "}
            {where && <Place where={where} commit={fate === "overruled" || code ? commit : null} />}
          </span>
          {code && <code>{unhidden(code)}</code>}
        </li>
      ))}
      {total > findings.length && <li class="quiet">and {number(total - findings.length)} earlier</li>}
    </ul>
  );
}

function caveat({ status, approved, reminds, testable, course }: Check): string {
  if (status === "removed") return "";
  if (!approved) return "It only reminds, until a person approves it.";
  if (reminds) return "It only reminds: most of its recent findings were merged unmended.";
  if (!testable) return "A command leaves no trace in git, so accepted changes cannot judge it.";
  return course.length ? "" : "No tick has read a change that it applies to.";
}

export function CheckRecord({ check }: { check: Check }) {
  const reminds = check.status === "active" && (check.reminds || !check.approved);
  return (
    <div class="record">
      <Strip course={check.course} />
      <p>
        {check.status === "removed" && <Badge tone="bad">removed</Badge>}
        {reminds && <Badge tone="warn">reminds</Badge>} <span class="sentence">{check.sentence}</span>{" "}
        <span class="quiet">{caveat(check)}</span>
      </p>
    </div>
  );
}

export function TestedRecord({ tested, findings = false }: { tested: Tested; findings?: boolean }) {
  const listed = tested.findings.slice(-LISTED).map((finding) => ({
    ...finding,
    where: finding.line === null ? finding.path : `${finding.path}:${finding.line}`,
  }));
  return (
    <div class="record">
      <Strip course={tested.course} />
      <p>
        <span class="sentence">{tested.sentence}</span>{" "}
        <span class="quiet">
          {VERDICTS[tested.verdict]}
          {tested.untestable.length > 0 && " The command that it needs leaves no trace in git."}
        </span>
      </p>
      {findings && <Findings findings={listed} total={tested.findings.length} />}
    </div>
  );
}

export function extent({ changes, drafts_unseen }: Backtest): string {
  const unseen = ` This clone lacks ${count(drafts_unseen, "draft")}, which \`darwin-memo backtest\` can fetch.`;
  return `Replayed on ${count(changes, "accepted change")}.${drafts_unseen ? unseen : ""}`;
}

export function BacktestResult({ backtest }: { backtest: Backtest }) {
  return (
    <>
      <p class="quiet">
        <Prose text={extent(backtest)} />
      </p>
      {backtest.lessons.map((tested) => (
        <TestedRecord key={tested.id} tested={tested} findings />
      ))}
    </>
  );
}

export const NO_BACKTEST = "A backtest needs the repository as it is today, so this page has none.";

export function useBacktest(lessons: string[]) {
  const { writable } = useSession();
  const ids = writable ? lessons.join() : "";
  return useData<Backtest>(ids && "/backtest", { ids });
}
