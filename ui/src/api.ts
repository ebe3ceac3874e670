import { withQuery } from "./route";
import { answer, snapshot } from "./snapshot";
import type { Parameters } from "./types";

/** Move the token out of the address, so that a copied link does not carry it. */
export function takeToken(): void {
  const found = /^#token=([\w-]+)$/.exec(location.hash);
  if (found?.[1]) {
    localStorage.setItem("token", found[1]);
    history.replaceState(null, "", "#/");
  }
}

async function request<T>(path: string, options: RequestInit = {}): Promise<T> {
  const token = localStorage.getItem("token");
  const link = "Open the link that `darwin-memo ui` printed. It holds this run's token.";
  if (!token) throw new Error(link);
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const response = await fetch(`/api${path}`, { ...options, headers }).catch(() => {
    throw new Error("The server does not answer. Start it again with `darwin-memo ui`.");
  });
  if (response.status === 401) throw new Error(link);
  const body = await response.json().catch(() => ({ error: `The server failed with status ${response.status}.` }));
  if (!response.ok) throw new Error(body.error);
  return body;
}

let writing: Promise<unknown> | undefined;

export async function get<T>(path: string, parameters: Parameters = {}): Promise<T> {
  if (snapshot) return answer(snapshot, path, parameters) as T;
  const found = await request<T>(withQuery(path, parameters));
  // A view must not learn of its own write, and ask for what that erased, before it has moved on.
  await writing;
  return found;
}

export function post<T>(path: string, body: object = {}): Promise<T> {
  const sent = request<T>(path, { method: "POST", body: JSON.stringify(body) });
  writing = sent.catch(() => null);
  return sent;
}
