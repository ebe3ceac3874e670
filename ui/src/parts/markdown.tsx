// Markdown's code, emphasis, lists and headings. All else is shown as it was written, so nothing is hidden or fetched.

import { Marked, type MarkedToken, type Token } from "marked";
import type { ComponentChildren } from "preact";
import { unhidden } from "../words";

const never = () => undefined;
const OFF = [
  "html",
  "tag",
  "def",
  "link",
  "reflink",
  "autolink",
  "escape",
  "br",
  "hr",
  "lheading",
  "blockquote",
  "code",
];
const reader = new Marked({ gfm: false, tokenizer: Object.fromEntries(OFF.map((name) => [name, never])) });
// Nobody nests lists so deep, and reading them would take the stack.
const TOO_DEEP = /^(?: *(?:[-+*]|\d+[.)]) ){8}/m;

/** Emphasis is whole words. The stars and underscores of `*.py`, `a*b*c` and `__init__` are none. */
function isEmphasis(raw: string, before = "", after = ""): boolean {
  const standsAlone = /(^|[\s(“"])$/.test(before) && /^($|[\s)”",;:!?]|\.(?!\w))/.test(after);
  return standsAlone && /^(\*+|_)[\p{L}\p{N}`“"].*$/su.test(raw) && !/[/\\][*_]+$/.test(raw);
}

function render(tokens: Token[] = []): ComponentChildren {
  return (tokens as MarkedToken[]).map((token, at) => {
    switch (token.type) {
      case "codespan":
        return <code key={at}>{token.text}</code>;
      case "em":
      case "strong": {
        const [Tag, mark] = [token.type, token.raw.slice(0, token.type === "em" ? 1 : 2)];
        const isMeant = isEmphasis(token.raw, tokens[at - 1]?.raw, tokens[at + 1]?.raw);
        return isMeant ? <Tag key={at}>{render(token.tokens)}</Tag> : [mark, render(token.tokens), mark];
      }
      case "paragraph":
        return <p key={at}>{render(token.tokens)}</p>;
      case "heading":
        return (
          <p key={at}>
            <strong>{render(token.tokens)}</strong>
          </p>
        );
      case "code":
        return (
          <pre key={at}>
            <code>{token.text}</code>
          </pre>
        );
      case "list": {
        const items = token.items.map((item, place) => <li key={place}>{render(item.tokens)}</li>);
        return token.ordered ? (
          <ol key={at} start={Number(token.start)}>
            {items}
          </ol>
        ) : (
          <ul key={at}>{items}</ul>
        );
      }
      case "text":
        return token.tokens ? render(token.tokens) : token.raw;
      case "space":
        return null;
      default:
        return token.raw;
    }
  });
}

/** One line stays part of its sentence, and several become blocks. */
export function Prose({ text }: { text: string }) {
  const shown = unhidden(text);
  if (!shown.includes("\n") || TOO_DEEP.test(shown))
    return <>{render(reader.Lexer.lexInline(shown, reader.defaults))}</>;
  return <div class="markdown">{render(reader.lexer(shown))}</div>;
}
