// Every view has an address in the fragment: #/lessons?q=retry

import { useEffect, useState } from "preact/hooks";
import type { Parameters } from "./types";

export interface Route {
  path: string;
  parameters: Parameters;
}

export function route(): Route {
  const [, path, query] = /^#?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { path: path || "/", parameters: Object.fromEntries(new URLSearchParams(query)) };
}

export function withQuery(path: string, parameters: Parameters): string {
  const query = String(new URLSearchParams(Object.entries(parameters).filter(([, value]) => value) as string[][]));
  return query ? `${path}?${query}` : path;
}

/** A link keeps the date that the store is being seen as of. */
export function href(path: string, parameters: Parameters = {}): string {
  return `#${withQuery(path, { as_of: route().parameters.as_of, ...parameters })}`;
}

/** Change this view's parameters without adding to the browser's history. */
export function refine(parameters: Parameters): void {
  const now = route();
  history.replaceState(null, "", href(now.path, { ...now.parameters, offset: undefined, ...parameters }));
  dispatchEvent(new HashChangeEvent("hashchange"));
}

export function useRoute(): Route {
  const [, setHash] = useState(location.hash);
  useEffect(() => {
    const update = () => setHash(location.hash);
    addEventListener("hashchange", update);
    update();
    return () => removeEventListener("hashchange", update);
  }, []);
  return route();
}
