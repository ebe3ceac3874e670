// The controls of a list. Their state is in the address.

import { useEffect } from "preact/hooks";
import { href, refine, route } from "../route";
import { number } from "../words";

export const PAGE = 50;

export function Search({ label }: { label: string }) {
  return (
    <input
      type="search"
      aria-label={label}
      placeholder={label}
      value={route().parameters.q ?? ""}
      onInput={(event) => refine({ q: event.currentTarget.value })}
    />
  );
}

interface ChoiceProps {
  name: string;
  label: string;
  options: Record<string, string>;
  /** Set along with any choice. */
  also?: Record<string, string>;
}

export function Choice({ name, label, options, also }: ChoiceProps) {
  const chosen = route().parameters[name] ?? Object.keys(options)[0];
  return (
    <select
      aria-label={label}
      value={chosen}
      onChange={(event) => refine({ ...also, [name]: event.currentTarget.value })}
    >
      {Object.entries(options).map(([value, text]) => (
        <option key={value} value={value}>
          {text}
        </option>
      ))}
    </select>
  );
}

export function Pager({ total }: { total: number }) {
  const { path, parameters } = route();
  const offset = Number(parameters.offset ?? 0);
  const beyond = offset > 0 && offset >= total;
  useEffect(() => {
    const last = Math.floor((total - 1) / PAGE) * PAGE;
    if (beyond) refine({ offset: last > 0 ? String(last) : undefined });
  }, [beyond, total]);
  const link = (label: string, to: number) => (
    <a
      class="button"
      href={href(path, { ...parameters, offset: to > 0 ? String(to) : undefined })}
      onClick={() => scrollTo(0, 0)}
    >
      {label}
    </a>
  );
  if (beyond || (total <= PAGE && !offset)) return null;
  return (
    <nav class="pager" aria-label="Pages">
      <span>
        {number(offset + 1)} to {number(Math.min(offset + PAGE, total))} of {number(total)}
      </span>
      {offset > 0 && link("Previous", offset - PAGE)}
      {offset + PAGE < total && link("Next", offset + PAGE)}
    </nav>
  );
}
