import { Badge, Card, Facts, Outside } from "../parts/basics";
import type { Anchor } from "../types";
import { count, date, number, short } from "../words";

const CHANGES = [
  ["forgotten", "plain"],
  ["edited", "warn"],
  ["altered", "bad"],
  ["dropped", "bad"],
] as const;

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
