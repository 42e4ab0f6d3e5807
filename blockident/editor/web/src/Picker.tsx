import { useState } from "react";
import type { Spot } from "./geometry";

export type Choice = { name: string; about?: string; aliases?: string; keywords?: string };

const SHOWN = 8;
const [WIDTH, HEIGHT] = [340, 400];

/** Those that match every word, with the matches in their names first. */
export function matching(choices: Choice[], query: string): Choice[] {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const whole = words.join("");
  const rank = ({ name, about = "", aliases = "", keywords = "" }: Choice) => {
    const own = name.toLowerCase();
    const hasAll = (text: string) => words.every((word) => text.toLowerCase().includes(word));
    return [
      own === whole,
      own.startsWith(whole),
      `, ${aliases}`.includes(`, ${words.join(" ")}`),
      hasAll(own),
      hasAll(own + about),
      hasAll(own + keywords),
    ].indexOf(true);
  };
  return choices.filter((choice) => rank(choice) >= 0).sort((a, b) => rank(a) - rank(b));
}

type Props = {
  spot: Spot;
  label: string;
  first?: string;
  choices: Choice[];
  pick: (name: string) => void;
  close: () => void;
};

/** A list to search and pick from, at the place where it is wanted. */
export function Picker({ spot, label, first = "", choices, pick, close }: Props) {
  const [query, setQuery] = useState(first);
  const [place, setPlace] = useState(0);
  const found = matching(choices, query);
  const top = Math.max(0, place - SHOWN + 1);
  const take = (choice?: Choice) => {
    close();
    if (choice) pick(choice.name);
  };
  const onKeyDown = (event: React.KeyboardEvent) => {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (move) setPlace((place + move + found.length) % Math.max(found.length, 1));
    else if (event.key === "Enter") take(found[place]);
    else if (event.key === "Escape") close();
    else return;
    event.preventDefault();
    event.stopPropagation();
  };
  const style = {
    left: Math.min(spot.x, innerWidth - WIDTH - 8),
    top: Math.min(spot.y, innerHeight - HEIGHT),
    width: WIDTH,
  };
  return (
    <div className="picker" style={style}>
      <input
        ref={(input) => input?.focus()}
        aria-label={label}
        placeholder={label}
        value={query}
        onChange={(event) => {
          setQuery(event.target.value);
          setPlace(0);
        }}
        onKeyDown={onKeyDown}
        onBlur={close}
      />
      {found.slice(top, top + SHOWN).map((choice) => (
        <button
          type="button"
          key={choice.name}
          aria-current={choice === found[place]}
          onMouseDown={(event) => event.preventDefault()}
          onClick={() => take(choice)}
        >
          <b>{choice.name}</b>
          <span className="muted">{choice.about}</span>
        </button>
      ))}
      {!found.length && <p className="muted">Nothing matches.</p>}
    </div>
  );
}
