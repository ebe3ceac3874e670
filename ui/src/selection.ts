// The lessons that are ticked in a list. They stay so through a search, another page, a visit to one and a reload.

import { useState } from "preact/hooks";
import { route } from "./route";
import { snapshot } from "./snapshot";
import type { Row } from "./types";

export interface Selection {
  ids: string[];
  /** A lesson whose status has changed since it was ticked is no longer what was chosen. */
  has(row: Row): boolean;
  set(rows: Row[], ticked: boolean): void;
  clear(): void;
}

type StatusById = Record<string, string>;

export function useSelection(): Selection {
  const key = `selection ${route().path}`;
  const [statuses, setStatuses] = useState<StatusById>(() =>
    JSON.parse((!snapshot && sessionStorage.getItem(key)) || "{}"),
  );
  function keep(next: StatusById) {
    sessionStorage.setItem(key, JSON.stringify(next));
    setStatuses(next);
  }
  function set(rows: Row[], ticked: boolean) {
    const next = { ...statuses };
    for (const row of rows) {
      if (ticked) next[row.id] = row.status;
      else delete next[row.id];
    }
    keep(next);
  }
  return { ids: Object.keys(statuses), has: (row) => statuses[row.id] === row.status, set, clear: () => keep({}) };
}
