import { Card, Facts, Heading, Waiting } from "../parts/basics";
import { href } from "../route";
import { useData } from "../session";
import { date, short, unhidden } from "../words";

type Stored = Record<string, unknown> & { type: string; id: string; at: string };

export function RecordView({ id }: { id: string }) {
  const loaded = useData<Stored>(`/records/${id}`);
  if (!loaded.data) return <Waiting on={loaded} />;
  const { type, ...record } = loaded.data;
  const file = type === "lesson" ? `lessons/${record.id}.json` : `events/${record.at.slice(0, 7)}/${record.id}.json`;
  const shown = (value: unknown) =>
    value === null ? null : unhidden(typeof value === "string" ? value : JSON.stringify(value));
  return (
    <div class="stack">
      <Heading title={`The ${type} record ${short(record.id)}`}>
        Written on {date(record.at)}, as <code>.darwin-memo/{file}</code>
      </Heading>
      <Card title="Fields" aside={type === "tick" && <a href={href(`/ticks/${record.id}`)}>What this tick did</a>}>
        <Facts facts={Object.fromEntries(Object.entries(record).map(([name, value]) => [name, shown(value)]))} />
      </Card>
    </div>
  );
}
