import { useState } from "react";
import type { BlockType } from "./api";
import { type Choice, matching } from "./Picker";

export const DRAGGED = "application/x-blockident-type";

export const asChoice = ({ title, family, help, aliases }: BlockType): Choice => ({
  name: title,
  aliases,
  about: help.split("\n")[0] ?? "",
  keywords: `${family} ${help}`,
});

/** A block's help, whose paragraphs flow unless they are indented, as equations are. */
export function Help({ text }: { text: string }) {
  return [...new Set(text.split("\n\n"))].map((part) =>
    part.startsWith("  ") ? (
      <pre key={part}>{part.replace(/^ {4}/gm, "")}</pre>
    ) : (
      <p key={part}>{part.replaceAll("`", "")}</p>
    ),
  );
}

export function Palette({
  types,
  insert,
}: {
  types: BlockType[];
  insert: (title: string) => void;
}) {
  const [query, setQuery] = useState("");
  const [hovered, setHovered] = useState<BlockType | null>(null);
  const found = matching(types.map(asChoice), query).flatMap(({ name }) =>
    types.filter((type) => type.title === name),
  );
  const families = query.trim() ? ["Matches"] : [...new Set(types.map((type) => type.family))];
  return (
    <aside className="palette" aria-label="Blocks">
      <input
        type="search"
        placeholder="Find a block"
        aria-label="Find a block"
        value={query}
        onChange={(event) => setQuery(event.target.value)}
        onKeyDown={(event) => event.key === "Enter" && query && found[0] && insert(found[0].title)}
      />
      <div className="scroll">
        {families.map((family) => (
          <details key={family} open>
            <summary>{found.length ? family : "No block matches"}</summary>
            {found
              .filter((type) => query.trim() || type.family === family)
              .map((type) => (
                <button
                  type="button"
                  key={type.title}
                  draggable
                  tabIndex={query ? 0 : -1} // by keyboard, a search is quicker than a hundred stops
                  onDragStart={(event) => {
                    event.dataTransfer.setData(DRAGGED, type.title);
                    setHovered(null);
                  }}
                  onClick={() => {
                    insert(type.title);
                    setHovered(null);
                  }}
                  onMouseEnter={() => setHovered(type)}
                  onMouseLeave={() => setHovered(null)}
                  onFocus={() => setHovered(type)}
                  onBlur={() => setHovered(null)}
                >
                  {type.title}
                </button>
              ))}
          </details>
        ))}
      </div>
      {hovered && (
        <div className="tip" role="tooltip">
          <h2>{hovered.title}</h2>
          <Help text={hovered.help} />
        </div>
      )}
    </aside>
  );
}
