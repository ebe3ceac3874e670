// Links into the repository on the web. Without a remote they are plain text.

import { useSession } from "../session";
import { short } from "../words";
import { Outside } from "./basics";

/** The address of a file in a commit. Its `path` is given in parts, from the top of the repository. */
export function fileAddress(home: string | null, commit: string | null, ...path: string[]): string | null {
  const names = path.join("/").split("/").map(encodeURIComponent);
  const normal = new URL(`file:///${names.filter(Boolean).join("/")}`).pathname;
  return home && commit && `${home}/blob/${commit}${normal}`;
}

export function ChangeLinks({ commit, pull_request }: { commit: string; pull_request: number | null }) {
  const { remote } = useSession();
  return (
    <>
      {pull_request && (
        <>
          <Outside to={remote && `${remote}/pull/${pull_request}`}>#{pull_request}</Outside>,{" "}
        </>
      )}
      <Outside to={remote && `${remote}/commit/${commit}`}>
        <code>{short(commit)}</code>
      </Outside>
    </>
  );
}

/** A finding's PATH:LINE. Only one that stayed has a `commit` in which that line can be seen. */
export function Place({ where, commit = null }: { where: string; commit?: string | null }) {
  const { remote, folder } = useSession();
  const [, path = where, line] = /^(.+):(\d+)(?: \(cell .*\))?$/.exec(where) ?? [];
  const file = fileAddress(remote, commit, folder, path);
  return (
    <Outside to={file && line ? `${file}#L${line}` : file}>
      <code>{where}</code>
    </Outside>
  );
}
