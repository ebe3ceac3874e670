import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import { get } from "../api";
import { Badge, Card, Empty, Heading, LessonLink, Prose, Tile, Waiting } from "../parts/basics";
import { Choice } from "../parts/lists";
import { type Loaded, useSession } from "../session";
import type { Parameters } from "../types";
import { count, date, number, short } from "../words";

interface Audited {
  id: string;
  text: string;
  stored: boolean;
  file: string | null;
  line: number | null;
  also: string[];
  cues: string[];
  met: number;
  met_by: Record<string, number>;
  findings: number;
  samples: { commit: string; path: string; line: number }[];
  gone: { name: string; commit: string; day: string; now: string | null }[];
}

interface Audit {
  commits: number;
  shallow: boolean;
  clients: { client: string; title: string; tokens: number; files: string[] }[];
  files: { file: string; tokens: number }[];
  lessons: Audited[];
  pairs: { one: string; other: string; relation: keyof typeof RELATIONS }[];
}

const LISTED = 5;
const DEPTHS = { 100: "The last 100 commits", 300: "The last 300 commits", 1000: "The last 1,000 commits" };
const RELATIONS = { contradiction: "seem to contradict", duplicate: "say the same", alike: "look alike" };

/** The first few, and the rest on request. */
function Few({ items }: { items: ComponentChildren[] }) {
  const [all, setAll] = useState(false);
  return (
    <>
      <ul class="items">{all ? items : items.slice(0, LISTED)}</ul>
      {items.length > LISTED && (
        <button type="button" class="more" aria-expanded={all} onClick={() => setAll(!all)}>
          {all ? "Show fewer" : `Show all ${number(items.length)}`}
        </button>
      )}
    </>
  );
}

function Rule({ rule, children }: { rule: Audited; children?: ComponentChildren }) {
  return (
    <div class="what">
      {rule.stored ? (
        <LessonLink lesson={rule} />
      ) : (
        <span class="clamp">
          <Prose text={rule.text} />
        </span>
      )}
      <p>
        {rule.file ? <code>{`${rule.file}:${rule.line}`}</code> : "In the store only"} {children}
      </p>
    </div>
  );
}

const rules = (found: Audited[], say: (rule: Audited) => string = () => "") =>
  found.map((rule) => (
    <li key={rule.id}>
      <Rule rule={rule}>{say(rule)}</Rule>
    </li>
  ));

function fates({ gone }: Audited): string {
  const fate = (now: string | null) => (now ? `became ${now}` : "went");
  return gone
    .map((each) => `· ${each.name} ${fate(each.now)} in ${short(each.commit)}, on ${date(each.day)}`)
    .join(" ");
}

function firing({ met, met_by, findings, samples: [first] }: Audited): string {
  const forbids = first ? ` · forbids ${count(findings, "line")}, such as ${first.path}:${first.line}` : "";
  return `· on ${count(met, "commit")}, by ${Object.keys(met_by).join(" and ")}${forbids}`;
}

function Section(props: { title: string; note?: string; none: string; items: ComponentChildren[] }) {
  const { title, note, none, items } = props;
  return (
    <Card title={title} aside={<span>{number(items.length)}</span>}>
      <p class="quiet lead">
        <Prose text={items.length ? (note ?? "") : none} />
      </p>
      <Few items={items} />
    </Card>
  );
}

function Costs({ clients, files }: Audit) {
  const always = new Set(clients.flatMap((client) => client.files));
  const row = (name: string, tokens: number, note: string) => (
    <li key={name} class="amount">
      <div class="what">
        {name}
        <p>{note}</p>
      </div>
      <strong>{number(tokens)}</strong>
    </li>
  );
  const later = files.filter(({ file }) => !always.has(file));
  return (
    <>
      <Card title="Tokens in every conversation" aside={<span>At about four characters each</span>}>
        <ul class="items">
          {clients.map((each) => row(each.title, each.tokens, each.files.join(", ") || "None of these files"))}
        </ul>
      </Card>
      {later.length > 0 && (
        <Card title="Tokens in the other files">
          <Few items={later.map(({ file, tokens }) => row(file, tokens, ""))} />
        </Card>
      )}
    </>
  );
}

function Findings({ audit }: { audit: Audit }) {
  const { lessons, commits } = audit;
  if (!lessons.length && !audit.files.length) {
    return <Empty title="There is nothing to audit">There is no rule file, such as AGENTS.md, and no lesson.</Empty>;
  }
  const byId = new Map(lessons.map((rule) => [rule.id, rule]));
  const inFiles = lessons.filter((rule) => rule.file).length;
  const stale = lessons.filter((rule) => rule.gone.length);
  const met = lessons.filter((rule) => rule.met).sort((a, b) => b.met - a.met);
  const unmet = lessons.filter((rule) => rule.cues.length && !rule.met);
  const unseen = unmet.filter((rule) => rule.cues.some((cue) => ["on_command", "on_error", "needs_run"].includes(cue)));
  const bare = lessons.filter((rule) => !rule.cues.length);
  const pairs = audit.pairs.map(({ one, other, relation }) => (
    <li key={one + other} class="stack close">
      <p>
        <Badge tone={relation === "contradiction" ? "warn" : "plain"}>{RELATIONS[relation]}</Badge>
      </p>
      {[one, other]
        .flatMap((id) => byId.get(id) ?? [])
        .map((rule) => (
          <Rule key={rule.id} rule={rule} />
        ))}
    </li>
  ));
  return (
    <>
      <div class="tiles">
        <Tile label="Rules in files" value={number(inFiles)}>
          and {count(lessons.length - inFiles, "other lesson")}
        </Tile>
        <Tile label="Name what is gone" value={number(stale.length)}>
          a file, an identifier or a command
        </Tile>
        <Tile label="Have a cue that fired" value={number(met.length)}>
          on the last {count(commits, "commit")}
        </Tile>
        <Tile label="Have no cue" value={number(bare.length)}>
          and cannot be judged this way
        </Tile>
      </div>
      <div class="columns">
        <div class="stack">
          <Section
            title="Naming what is gone"
            note="Git once had the file, identifier or command, and has it no more."
            none={`None${audit.shallow ? ", but this clone is shallow, so what went earlier cannot be seen" : ""}.`}
            items={rules(stale, fates)}
          />
          <Section
            title="Pairs for you to judge"
            none="No two rules were found to clash or look alike."
            items={pairs}
          />
          <Section
            title="Repeated word for word"
            none="None."
            items={rules(
              lessons.filter((rule) => rule.also.length),
              (rule) => `· again at ${rule.also.join(", ")}`,
            )}
          />
          <Section
            title="With a cue that fired"
            note="An edit under the rule's paths had its pattern, a rare name that it quotes, or a file that few rules are about."
            none="None."
            items={rules(met, firing)}
          />
          <Section
            title="With a cue that did not fire"
            note="That does not make a rule wrong or needless."
            none="None."
            items={rules(unmet.filter((rule) => !unseen.includes(rule)))}
          />
        </div>
        <div class="stack">
          {audit.files.length > 0 && <Costs {...audit} />}
          {unseen.length > 0 && (
            <Section title="For commands or errors" note="These leave no trace in git." none="" items={rules(unseen)} />
          )}
          <Section
            title="Without a cue"
            note="A rule without a cue cannot be judged this way. The MCP prompt `give_cues` has your agent write some."
            none="None."
            items={rules(bare)}
          />
        </div>
      </div>
    </>
  );
}

/** An audit takes seconds, so it runs when the view is opened, and not at each change of the store. */
function FreshAudit({ commits }: Parameters) {
  const [loaded, setLoaded] = useState<Loaded<Audit>>({});
  useEffect(() => {
    get<Audit>("/audit", { commits }).then(
      (data) => setLoaded({ data }),
      (error: Error) => setLoaded({ error: error.message }),
    );
  }, [commits]);
  return loaded.data ? <Findings audit={loaded.data} /> : <Waiting on={loaded} />;
}

export function AuditView({ parameters }: { parameters: Parameters }) {
  const present = useSession().writable;
  return (
    <div class="stack">
      <Heading title="Audit of the rules">
        What the rule files cost, and which rules are stale, repeated or unused. It runs when you open this page, and
        writes nothing.
      </Heading>
      {present ? (
        <>
          <div class="filters">
            <Choice name="commits" label="Commits to try the cues on" options={DEPTHS} />
          </div>
          <FreshAudit key={parameters.commits} commits={parameters.commits} />
        </>
      ) : (
        <Empty title="An audit needs the repository as it is today">
          Run <code>darwin-memo audit</code> there, or open its dashboard without a date.
        </Empty>
      )}
    </div>
  );
}
