import { Badge, Card, Facts, Outside } from "../parts/basics";
import { route } from "../route";
import { useData } from "../session";
import type { Anchor } from "../types";
import { count, date, number, short } from "../words";

const NAMED = 3;
const CHANGES = [
  ["forgotten", "plain"],
  ["edited", "warn"],
  ["altered", "bad"],
  ["dropped", "bad"],
] as const;

/** Forgetting erases a lesson from every day. */
function ForgottenSince() {
  const lessons = useData<{ lessons: number }>("/forgotten").data?.lessons;
  if (!lessons) return null;
  return (
    <p class="verdict held">
      {count(lessons, "lesson")} {lessons === 1 ? "has" : "have"} been forgotten since. What was forgotten is missing
      from the figures of every day.
    </p>
  );
}

/** What makes the overview's figures wrong or incomplete. */
export function Tampering({ anchor }: { anchor: Anchor | null }) {
  return (
    <>
      <NotAsAnchored anchor={anchor} />
      {route().parameters.as_of && <ForgottenSince />}
    </>
  );
}

function NotAsAnchored({ anchor }: { anchor: Anchor | null }) {
  const verbs = (["altered", "dropped"] as const).filter((verb) => anchor?.since[verb].length);
  if (!anchor || !verbs.length) return null;
  return (
    <div class="verdict bad" role="alert">
      {verbs.map((verb) => {
        const ids = anchor.since[verb];
        return (
          <p key={verb}>
            <strong>
              {count(ids.length, "record")} {ids.length === 1 ? "was" : "were"} {verb} after the anchor of{" "}
              {date(anchor.at)}:
            </strong>{" "}
            {ids.slice(0, NAMED).join(", ")}
            {ids.length > NAMED && ` and ${number(ids.length - NAMED)} more`}.
          </p>
        );
      })}
      <p>
        The figures below may be wrong. <code>git log -p -- .darwin-memo</code> shows who changed what.
      </p>
    </div>
  );
}

export function AnchorCard({ anchor }: { anchor: Anchor }) {
  const { since, signature, network } = anchor;
  const explorer = `https://explorer.solana.com/tx/${encodeURIComponent(signature)}${network === "devnet" ? "?cluster=devnet" : ""}`;
  const tampered = [...since.altered, ...since.dropped];
  return (
    <Card title="The last anchor" aside={<Outside to={explorer}>On {network}</Outside>}>
      <Facts
        facts={{
          Anchored: `${count(anchor.records, "record")}, on ${date(anchor.at)}`,
          "Since then": (
            <span class="badges">
              <Badge>{number(since.added)} added</Badge>
              {CHANGES.map(
                ([name, tone]) =>
                  since[name].length > 0 && (
                    <Badge key={name} tone={tone}>
                      {since[name].length} {name}
                    </Badge>
                  ),
              )}
            </span>
          ),
          "Not as anchored": tampered.slice(0, 20).map(short).join(", "),
          Root: <code>{anchor.root}</code>,
          Signer: <code>{anchor.signer}</code>,
          Bundle: anchor.bundle && <code>{anchor.bundle}</code>,
        }}
      />
      <p class="quiet">
        By the store's own receipt. <code>darwin-memo anchor verify</code> asks the chain.
      </p>
    </Card>
  );
}
