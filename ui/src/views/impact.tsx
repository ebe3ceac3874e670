import { Badge, Card, Empty, Heading, LessonLink, Prose, type Tone, Waiting } from "../parts/basics";
import { PAGE, Pager } from "../parts/lists";
import { ChangeLinks, Place } from "../parts/sources";
import { href } from "../route";
import { useData } from "../session";
import type { Cost, Deed, Figures, Impact, Parameters } from "../types";
import { count, date, minutes, number, secondsOf, tokensOf } from "../words";

const SORTS = {
  caught: {
    label: "Mistakes caught",
    meaning:
      "A lesson's check had a finding in a draft or during the work, and the accepted change no longer has it. One that both a task and a tick saw counts once.",
    none: 'Give a lesson a pattern to look for: `darwin-memo edit ID --forbid "PATTERN"`.',
  },
  error: {
    label: "Errors met by a lesson",
    meaning:
      "A command's output brought a lesson. A ticket counts once, and not if the agent called that lesson unrelated.",
    none: "Only the hooks see errors: `darwin-memo connect CLIENT` installs them.",
  },
  learned: {
    label: "Lessons learned",
    meaning: "New lessons that are still active. Edits, duplicates and imported rules do not count.",
    none: "The hooks ask an agent for one after it has repaired a failure.",
  },
  tokens: {
    label: "Tokens served",
    meaning:
      "What queries and hooks added to the agent's context, estimated from its length. A chat without a ticket, and a repeat after the ticket was committed, leave no record. The definitions of the MCP tools come on top, in every request of an agent that has them.",
    none: "No lesson was served in these days.",
  },
  minutes: {
    label: "CI minutes",
    meaning:
      "The evaluations of base and head, over all attempts. The workflow's other steps, such as checkout and install, are not timed.",
    none: "No task was settled in these days.",
  },
};
type Sort = keyof typeof SORTS;

const DEEDS: Record<Deed["kind"], [string, Tone]> = {
  caught: ["mistake caught", "good"],
  error: ["error met", "good"],
  learned: ["learned", "good"],
};
const WRITERS = { agent: "An agent saved it", user: "A person wrote it", external: "It came from outside" };

export const span = ({ since, until }: Figures) => `${date(since)} to ${date(until)}`;

function said(found: Figures): Record<Sort, [value: string, ...notes: (string | 0)[]]> {
  const lacking = (tasks: number) => tasks && `not recorded for ${count(tasks, "task")}`;
  const known = (total: number, lack: number, shown: string) => (!total && lack ? "–" : shown);
  return {
    caught: [number(found.caught), found.overruled ? `${number(found.overruled)} more overruled` : "none overruled"],
    error: [number(found.errors), `${number(found.mended)} then went away`],
    learned: [
      number(found.learned),
      `${number(found.by_agents)} from agents`,
      found.held && `${number(found.held)} more held`,
    ],
    tokens: [
      known(found.tokens, found.uncounted, number(found.tokens)),
      found.tokens || !found.uncounted ? `in ${count(found.tasks, "task")}` : 0,
      lacking(found.uncounted),
      `${number(found.tool_tokens)} more a request for the tools' definitions`,
    ],
    minutes: [
      known(found.ci_seconds, found.untimed, minutes(found.ci_seconds)),
      found.local_seconds && `${minutes(found.local_seconds)} min outside CI`,
      lacking(found.untimed),
    ],
  };
}

/** Each figure opens what it counts. */
export function FigureLinks({ figures, current }: { figures: Figures; current?: string }) {
  const all = said(figures);
  const group = (title: string, tone: string, sorts: Sort[]) => (
    <section class={tone} aria-label={title}>
      <h2>{title}</h2>
      <div>
        {sorts.map((sort) => {
          const [value, ...notes] = all[sort];
          return (
            <a
              key={sort}
              class="tile"
              href={href("/impact", { show: sort })}
              aria-current={sort === current ? "true" : undefined}
            >
              <span>{SORTS[sort].label}</span>
              <strong>{value}</strong>
              <span>{notes.filter(Boolean).join(" · ")}</span>
            </a>
          );
        })}
      </div>
    </section>
  );
  return (
    <div class="figures">
      {group("What it did", "did", ["caught", "error", "learned"])}
      {group("What it cost", "cost", ["tokens", "minutes"])}
    </div>
  );
}

function Story({ deed }: { deed: Deed }) {
  const task = <a href={href(`/tasks/${deed.task}`)}>{deed.name}</a>;
  if (deed.source === "learn") return <Prose text="`learn` drew it from history, and a person approved it." />;
  if (deed.kind === "learned") return <>{WRITERS[deed.origin ?? "user"]}.</>;
  if (deed.kind === "error") {
    return (
      <>
        It came at an error in {task}
        {deed.mended ? ", which then went away" : ""}.
      </>
    );
  }
  return (
    <>
      It had a finding
      {deed.where && (
        <>
          {" "}
          at <Place where={deed.where} />
        </>
      )}
      {deed.task && <> in {task}</>}, which was mended before the change was accepted
      {deed.commit && (
        <>
          {" "}
          as <ChangeLinks commit={deed.commit} pull_request={deed.pull_request} />
        </>
      )}
      .
    </>
  );
}

export function Deeds({ deeds, badges = false }: { deeds: Deed[]; badges?: boolean }) {
  return (
    <ul class="rows deeds">
      {deeds.map((deed) => (
        <li key={`${deed.kind}${deed.task}${deed.commit}${deed.lessons[0]?.id}`}>
          <div class="what">
            {deed.lessons.map(({ id, text }) => (
              <LessonLink key={id} lesson={{ id, text: text ?? "(forgotten)" }} title />
            ))}
            <p>
              {date(deed.at)} · <Story deed={deed} />
            </p>
          </div>
          {badges && <Badge tone={DEEDS[deed.kind][1]}>{DEEDS[deed.kind][0]}</Badge>}
        </li>
      ))}
    </ul>
  );
}

function Costs({ costs, amount }: { costs: Cost[]; amount(cost: Cost): string }) {
  return (
    <ul class="rows amounts">
      {costs.map((cost) => (
        <li key={cost.task}>
          <div class="what">
            <a class="title" href={href(`/tasks/${cost.task}`)}>
              {cost.name}
            </a>
            <p>{date(cost.at)}</p>
          </div>
          <strong>{amount(cost)}</strong>
        </li>
      ))}
    </ul>
  );
}

export function ImpactView({ parameters }: { parameters: Parameters }) {
  const loaded = useData<Impact>("/impact");
  if (!loaded.data) return <Waiting on={loaded} />;
  const { figures } = loaded.data;
  const sort = (Object.keys(SORTS).find((each) => each === parameters.show) ?? "caught") as Sort;
  const { label, meaning, none } = SORTS[sort];
  const deeds = loaded.data.deeds.filter((deed) => deed.kind === sort);
  const costs = loaded.data.costs.filter((cost) =>
    sort === "tokens" ? cost.tokens || cost.uncounted : sort === "minutes" && (cost.seconds || cost.untimed),
  );
  const total = deeds.length + costs.length;
  const offset = Number(parameters.offset ?? 0) || 0;
  const imported = sort === "learned" && figures.imported ? ` ${number(figures.imported)} were imported.` : "";
  return (
    <div class="stack">
      <Heading title={label}>{span(figures)}</Heading>
      <FigureLinks figures={figures} current={sort} />
      <Card title="What is counted">
        <p class="quiet lead">
          <Prose text={meaning + imported} />
        </p>
        {!total && (
          <Empty title="None in these days">
            <Prose text={none} />
          </Empty>
        )}
        {deeds.length > 0 && <Deeds deeds={deeds.slice(offset, offset + PAGE)} />}
        {costs.length > 0 && (
          <Costs costs={costs.slice(offset, offset + PAGE)} amount={sort === "tokens" ? tokensOf : secondsOf} />
        )}
        <Pager total={total} />
      </Card>
    </div>
  );
}
