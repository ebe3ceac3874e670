import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { href } from "../route";
import type { Loaded } from "../session";
import type { Mention } from "../types";
import { Prose } from "./markdown";

interface Holder {
  children?: ComponentChildren;
}

export type Tone = "good" | "bad" | "warn" | "plain";

export { Prose };

export function Heading({ title, children }: Holder & { title: string }) {
  useEffect(() => {
    document.title = `${title.slice(0, 60)} · darwin-memo`;
  }, [title]);
  return (
    <div class="heading">
      <h1 class={title.length > 160 || title.includes("\n") ? "long" : undefined}>
        <Prose text={title} />
      </h1>
      {children && <p>{children}</p>}
    </div>
  );
}

export function Card({ title, aside, children }: Holder & { title: string; aside?: ComponentChildren }) {
  return (
    <section class="card">
      <header>
        <h2>{title}</h2>
        {aside}
      </header>
      {children}
    </section>
  );
}

export function Badge({ tone = "plain", children }: Holder & { tone?: Tone }) {
  return <span class={`badge ${tone}`}>{children}</span>;
}

export function Tile({ label, value, children }: Holder & { label: string; value: string }) {
  return (
    <div class="tile">
      <span>{label}</span>
      <strong>{value}</strong>
      <span>{children}</span>
    </div>
  );
}

export function Empty({ title, children }: Holder & { title: string }) {
  return (
    <div class="empty">
      <strong>{title}</strong>
      {children && <p>{children}</p>}
    </div>
  );
}

export function Waiting({ on }: { on: Loaded<unknown> }) {
  return on.error ? (
    <p class="banner bad" role="alert">
      <Prose text={on.error} />
    </p>
  ) : (
    <p class="empty loading">Loading…</p>
  );
}

export function Facts({ facts }: { facts: Record<string, ComponentChildren> }) {
  const known = Object.entries(facts).filter(([, value]) => value);
  return (
    <dl class="facts">
      {known.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

/** A record can hold any address, so only one on the web becomes a link. */
export function Outside({ to, children }: Holder & { to: string | null }) {
  return to && /^https?:\/\//i.test(to) ? (
    <a href={to} target="_blank" rel="noreferrer">
      {children}
    </a>
  ) : (
    <span>{children}</span>
  );
}

export function LessonLink({ lesson, title = false }: { lesson: Pick<Mention, "id" | "text">; title?: boolean }) {
  const gone = ["(forgotten)", "(not in this store)"].includes(lesson.text);
  return gone ? (
    <span class="quiet">{lesson.text}</span>
  ) : (
    <a class={title ? "title clamp" : "clamp"} href={href(`/lessons/${lesson.id}`)}>
      <Prose text={lesson.text} />
    </a>
  );
}
