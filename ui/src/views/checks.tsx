import type { Check } from "../knowing";
import { Card, Empty, Heading, LessonLink, Prose, Waiting } from "../parts/basics";
import { CheckRecord, Legend } from "../parts/record";
import { href } from "../route";
import { useData } from "../session";
import { count } from "../words";

const FIRST = 3;
const NONE = "Give a lesson a pattern to `forbid`, or a file that it `needs`. Each accepted change then judges it.";

function CheckList({ checks }: { checks: Check[] }) {
  if (!checks.length) {
    return (
      <Empty title="No lesson has a check">
        <Prose text={NONE} />
      </Empty>
    );
  }
  return (
    <>
      <ul class="items checks">
        {checks.map((check) => (
          <li key={check.id}>
            <LessonLink lesson={check} title />
            <CheckRecord check={check} />
          </li>
        ))}
      </ul>
      {checks.some((check) => check.course.length) && <Legend />}
    </>
  );
}

export function ChecksCard() {
  const loaded = useData<Check[]>("/checks");
  const checks = loaded.data;
  return (
    <Card
      title="Is it right?"
      aside={checks && checks.length > 0 && <a href={href("/checks")}>{count(checks.length, "check")}</a>}
    >
      {checks ? <CheckList checks={checks.slice(0, FIRST)} /> : <Waiting on={loaded} />}
    </Card>
  );
}

export function ChecksView() {
  const loaded = useData<Check[]>("/checks");
  if (!loaded.data) return <Waiting on={loaded} />;
  return (
    <div class="stack">
      <Heading title="Checks">
        What became of each in the changes that people accepted, oldest on the left. The tick reads them.
      </Heading>
      <section class="card wide">
        <CheckList checks={loaded.data} />
      </section>
    </div>
  );
}
