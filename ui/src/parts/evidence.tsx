// What a lesson rests on: commits, places in files, pull requests and review comments.

import { useData, useSession } from "../session";
import { unhidden } from "../words";
import { Outside, Prose } from "./basics";
import { ChangeLinks, Place } from "./sources";

type Commits = Record<string, { subject: string; pull_request: number | null }>;

const isCommit = (citation: string) => /^[0-9a-f]{7,64}$/.test(citation);

function Citation({ citation, commits = {} }: { citation: string; commits?: Commits }) {
  const { remote } = useSession();
  const shown = unhidden(citation);
  if (isCommit(citation)) {
    const { subject = "", pull_request = null } = commits[citation] ?? {};
    return (
      <>
        <ChangeLinks commit={citation} pull_request={pull_request} />{" "}
        <span class="quiet">
          <Prose text={subject.replace(` (#${pull_request})`, "")} />
        </span>
      </>
    );
  }
  if (/^#\d+$/.test(citation)) return <Outside to={remote && `${remote}/pull/${citation.slice(1)}`}>{shown}</Outside>;
  if (/^[^\s:]+:\d+$/.test(citation)) return <Place where={shown} commit="HEAD" />;
  return <Outside to={citation}>{shown}</Outside>;
}

/** With `subjects` it asks the repository what each commit was. */
export function Evidence({ citations, subjects = false }: { citations: string[]; subjects?: boolean }) {
  const { read_only } = useSession();
  const ids = subjects && !read_only ? citations.filter(isCommit).join() : "";
  const commits = useData<Commits>(ids && "/commits", { ids }).data;
  // One commit may be cited by ids of two lengths.
  const repeats = (citation: string) => citations.some((other) => other !== citation && other.startsWith(citation));
  const distinct = citations.filter((citation) => !(isCommit(citation) && repeats(citation)));
  return (
    <ul class={subjects ? "evidence" : "evidence brisk"}>
      {distinct.map((citation) => (
        <li key={citation}>
          <Citation citation={citation} commits={commits} />
        </li>
      ))}
    </ul>
  );
}
