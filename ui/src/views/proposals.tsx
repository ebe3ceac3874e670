// What `learn` proposes, to decide on in one go.

import type { CuratedRow } from "../curation";
import type { Proposals, Tested } from "../knowing";
import { Act } from "../parts/act";
import { decide } from "../parts/actions";
import { Card, Empty, Heading, LessonLink, Prose, Waiting } from "../parts/basics";
import { Evidence } from "../parts/evidence";
import { Particulars, Replacing } from "../parts/particulars";
import { extent, Legend, NO_BACKTEST, TestedRecord, useBacktest } from "../parts/record";
import { href } from "../route";
import { type Selection, useSelection } from "../selection";
import { useData, useSession } from "../session";
import { count, short } from "../words";

const HOW = "`darwin-memo learn` proposes lessons from the corrections in this repository's history.";

export function ProposalsLink({ lessons, removals }: Proposals) {
  const parts = [
    lessons.length && count(lessons.length, "lesson"),
    removals.length && count(removals.length, "removal"),
  ];
  const proposed = parts.filter(Boolean).join(" and ");
  if (!proposed) return null;
  return (
    <a class="button proposed" href={href("/proposals")}>
      Review {proposed} from <code>learn</code>
    </a>
  );
}

interface ProposalProps {
  row: CuratedRow;
  tested?: Tested;
  suspicion?: string;
  selection: Selection;
}

function Proposal({ row, tested, suspicion, selection }: ProposalProps) {
  const { writable } = useSession();
  return (
    <li>
      {writable && (
        <input
          type="checkbox"
          aria-label={`Select ${short(row.id)}: ${row.text.slice(0, 60)}`}
          checked={selection.has(row)}
          onChange={(event) => selection.set([row], event.currentTarget.checked)}
        />
      )}
      <div class="proposal">
        <div class="what">
          <a class="title whole" href={href(`/lessons/${row.id}`)}>
            <Prose text={row.text} />
          </a>
          {suspicion && <p class="banner bad">Left out of “all”: {suspicion}. Tick it to decide on it.</p>}
          <Particulars lesson={{ ...row, source: null, evidence: [] }} />
          <Replacing lesson={row} />
        </div>
        <div>
          {tested && <TestedRecord tested={tested} />}
          <Evidence citations={row.evidence} subjects />
        </div>
      </div>
    </li>
  );
}

function Lessons({ lessons, suspect }: Proposals) {
  const { writable } = useSession();
  const selection = useSelection();
  const checks = lessons.filter((row) => row.forbid.length + row.needs.length > 0).map((row) => row.id);
  const backtest = useBacktest(checks);
  const ticked = lessons.filter(selection.has);
  const chosen = ticked.length ? ticked : lessons.filter((row) => !suspect[row.id]);
  const which = ticked.length ? ticked.length : `all ${chosen.length}`;
  async function write(decision: "Approve" | "Reject") {
    const news = await decide(decision, chosen);
    selection.clear();
    return news;
  }
  return (
    <section class="card">
      <div class="bulk">
        <p class="quiet" aria-live="polite">
          {count(lessons.length, "lesson")}
          {ticked.length > 0 && `, ${ticked.length} selected`}
        </p>
        {writable && chosen.length > 0 && (
          <div class="actions">
            <Act tone="primary" write={() => write("Approve")}>
              Approve {which}
            </Act>
            <Act write={() => write("Reject")}>Reject {which}</Act>
          </div>
        )}
      </div>
      <ul class="rows lessons proposals">
        {lessons.map((row) => (
          <Proposal
            key={row.id}
            row={row}
            tested={backtest.data?.lessons.find((tested) => tested.id === row.id)}
            suspicion={suspect[row.id]}
            selection={selection}
          />
        ))}
      </ul>
      {checks.length > 0 && (
        <div class="fold quiet">
          {!writable && NO_BACKTEST}
          {writable && (backtest.data ? <Prose text={extent(backtest.data)} /> : <Waiting on={backtest} />)}
          {backtest.data && <Legend />}
        </div>
      )}
    </section>
  );
}

function Removals({ removals }: Proposals) {
  const { writable } = useSession();
  return (
    <Card title="Remove these?" aside={<span>Newer corrections contradict them</span>}>
      <ul class="rows removals">
        {removals.map((lesson) => (
          <li key={lesson.id}>
            <div class="what">
              <LessonLink lesson={lesson} title />
              <Evidence citations={lesson.evidence} subjects />
            </div>
            {writable && (
              <div class="actions">
                <Act write={() => decide("Remove", [lesson])}>Remove</Act>
                <Act write={() => decide("Confirm", [lesson])}>Keep</Act>
              </div>
            )}
          </li>
        ))}
      </ul>
    </Card>
  );
}

export function ProposalsView() {
  const loaded = useData<Proposals>("/proposals");
  if (!loaded.data) return <Waiting on={loaded} />;
  const { lessons, removals } = loaded.data;
  return (
    <div class="stack">
      <Heading title="Proposals">
        Drawn from this repository's history, best first. No agent is served one until you approve it.
      </Heading>
      {lessons.length > 0 && <Lessons {...loaded.data} />}
      {removals.length > 0 && <Removals {...loaded.data} />}
      {!lessons.length && !removals.length && (
        <Empty title="No proposal is waiting">
          <Prose text={HOW} />
        </Empty>
      )}
    </div>
  );
}
