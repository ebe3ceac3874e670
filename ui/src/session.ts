// What every view shares, and data that follows the store as it changes.

import { createContext } from "preact";
import { useContext, useEffect, useState } from "preact/hooks";
import { get } from "./api";
import type { Forgotten, News } from "./curation";
import { route } from "./route";
import type { Parameters, Status } from "./types";

export interface Session extends Status {
  /** Neither an export nor a past date. */
  writable: boolean;
  /** Say what an action did, and look for its effect at once. */
  announce(news: News): void;
  /** Likewise for a forget, whose report stays until it is dismissed. */
  erased(report: Forgotten): void;
}

export const SessionContext = createContext<Session>({} as Session);
export const useSession = () => useContext(SessionContext);

export interface Loaded<T> {
  data?: T;
  error?: string;
}

/** The last answer stays on show until the next one is there. An empty `path` asks nothing. */
export function useData<T>(path: string, parameters: Parameters = {}): Loaded<T> {
  const { edition } = useSession();
  const [loaded, setLoaded] = useState<Loaded<T>>({});
  const asked = JSON.stringify({ as_of: route().parameters.as_of, ...parameters, edition });
  useEffect(() => {
    if (!path) return;
    let wanted = true;
    get<T>(path, JSON.parse(asked)).then(
      (data) => wanted && setLoaded({ data }),
      (error: Error) => wanted && setLoaded({ error: error.message }),
    );
    return () => {
      wanted = false;
    };
  }, [path, asked]);
  return loaded;
}
