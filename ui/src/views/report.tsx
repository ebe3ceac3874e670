import { Card, Facts, Heading, LessonLink, Prose, Waiting } from "../parts/basics";
import { route } from "../route";
import { useData, useSession } from "../session";
import type { Estimate, Report, Study } from "../types";
import { count, number, percent } from "../words";

const ARMS: Record<string, string> = {
  none: "No memory",
  file: "A plain file",
  memory: "Memory",
  irrelevant: "Irrelevant lessons",
};
const TONES: Record<string, string> = { "preserves success": "good", "no memory did better": "bad" };
const WAYS = [
  ["A trial on past commits", "`darwin-memo trial --agent COMMAND` compares no lessons, a plain file and the hooks."],
  ["A holdout in daily work", "With `holdout.share` in config.yaml, some tickets are served no unpinned lesson."],
];

const dollars = (value: number) => `${value < 0 ? "−" : ""}$${Math.abs(value).toFixed(2)}`;
const points = (value: number) => `${value < 0 ? "−" : "+"}${Math.abs(value * 100).toFixed(1)}`;
const total = (value: number | null) => (value === null ? "Unknown" : number(value));

function shown(found: Estimate | null, form: (value: number) => string) {
  if (!found) return "Unknown";
  const { value, low, high } = found;
  return (
    <>
      <strong>{form(value)}</strong>{" "}
      {low !== null && high !== null && (
        <span class="quiet">
          ({form(low)} to {form(high)})
        </span>
      )}
    </>
  );
}

/** The interval against the margin that it must clear. */
function Interval({ found: { value, low, high } }: { found: Estimate }) {
  const reach = Math.max(0.1, Math.abs(low ?? 0), Math.abs(high ?? 0), Math.abs(value)) * 1.1;
  const at = (difference: number) => 50 + (difference / reach) * 50;
  return (
    <div class="interval" aria-hidden="true">
      <u style={{ width: `${at(-0.05)}%` }}>worse by over 5</u>
      <s />
      <i style={{ left: `${at(low ?? 0)}%`, right: `${100 - at(high ?? 0)}%` }} />
      <b style={{ left: `${at(value)}%` }} />
    </div>
  );
}

function StudyView({ study: { title, agent, warnings, comparison, changes } }: { study: Study }) {
  return (
    <section class="stack">
      <h2>{title}</h2>
      {agent && <code class="quiet">{agent}</code>}
      <p class={`verdict ${TONES[comparison.verdict] ?? "warn"}`}>{comparison.summary}</p>
      {comparison.against_file && <p>{comparison.against_file}</p>}
      {warnings.map((warning) => (
        <p key={warning} class="quiet">
          {warning}
        </p>
      ))}
      <div class="panels">
        {comparison.arms.map((arm) => (
          <Card
            key={arm.arm}
            title={ARMS[arm.arm] ?? arm.arm}
            aside={
              <span>
                {count(arm.tasks, "task")}, {count(arm.runs, "run")}
              </span>
            }
          >
            <Facts
              facts={{
                Success: shown(arm.success, percent),
                Regressions: shown(arm.regressions, percent),
                "Tokens served": number(Math.round(arm.served)),
                "Tokens used": arm.tokens === null ? "Unknown" : number(Math.round(arm.tokens)),
                "Cost a success": shown(arm.cost_per_resolved, dollars),
                ...(arm.findings !== null && {
                  "Tool calls": total(arm.tool_calls),
                  "Findings left": total(arm.findings),
                  "Repeated failures": total(arm.repeated_failures),
                }),
              }}
            />
          </Card>
        ))}
      </div>
      <div class="panels">
        {comparison.differences.map((each) => (
          <Card
            key={each.against}
            title={`Memory against ${ARMS[each.against]?.toLowerCase()}`}
            aside={<span>In points</span>}
          >
            {each.success && <Interval found={each.success} />}
            <Facts
              facts={{
                Success: shown(each.success, points),
                Regressions: shown(each.regressions, points),
                "Cost a success": shown(each.cost_per_resolved, dollars),
              }}
            />
          </Card>
        ))}
      </div>
      {changes.length > 0 && (
        <Card title="In the trial's own store">
          <ul class="rows">
            {changes.map(({ task, what, lesson, text }) => (
              <li key={task + what + lesson}>
                <div class="what">
                  <Prose text={text || lesson.slice(0, 8)} />
                  <p class="quiet">
                    {what} in task {task.slice(0, 8)}
                  </p>
                </div>
              </li>
            ))}
          </ul>
        </Card>
      )}
    </section>
  );
}

function Standings({ standings, checks }: Report) {
  if (!Object.keys(standings).length) return null;
  return (
    <Card title="Lessons in settled tasks" aside={<span>Counts, and no measure of a saving</span>}>
      <p class="badges">
        {Object.entries(standings).map(([standing, times]) => (
          <span key={standing} class="chip">
            {standing} <strong>{number(times)}</strong>
          </span>
        ))}
      </p>
      <ul class="rows">
        {checks.map((check) => (
          <li key={check.id}>
            <div class="what">
              <LessonLink lesson={check} title />
              <p>{check.findings}</p>
            </div>
          </li>
        ))}
      </ul>
    </Card>
  );
}

function lacking(withoutTrials?: boolean): string {
  if (withoutTrials) return "This export is from a release that left trials out, and it holds no holdout.";
  if (route().parameters.as_of) return "Nothing had been measured by that day.";
  return "Nothing is measured yet. There are two ways to find out.";
}

export function ReportView() {
  const { without_trials } = useSession();
  const loaded = useData<Report>("/report");
  if (!loaded.data) return <Waiting on={loaded} />;
  const { studies } = loaded.data;
  return (
    <div class="stack">
      <Heading title="Does memory pay here?">
        {studies.length ? "Intervals are 95%, and count each task once however often it ran." : lacking(without_trials)}
      </Heading>
      {studies.map((study) => (
        <StudyView key={study.id} study={study} />
      ))}
      {!studies.length && (
        <div class="panels">
          {WAYS.map(([title = "", text = ""]) => (
            <Card key={title} title={title}>
              <Prose text={text} />
            </Card>
          ))}
        </div>
      )}
      <Standings {...loaded.data} />
    </div>
  );
}
