import { useEffect, useState } from "react";
import { ask, type Files } from "./api";
import type { Editor } from "./useEditor";

type Props = { editor: Editor; folder: string; done?: () => void };

/** What can be opened: an empty diagram, the examples, and the folder's own files. */
export function FileList({ editor, folder, done }: Props) {
  const [files, setFiles] = useState<Files | null>(null);
  useEffect(() => {
    ask<Files>("files").then(setFiles, editor.report);
  }, [editor.report]);
  const entry = (name: string, about: string, which: Parameters<Editor["open"]>[0]) => (
    <button
      type="button"
      key={name}
      onClick={() => editor.open(which).catch(editor.report).finally(done)}
    >
      <b>{name}</b>
      <span className="muted">{about}</span>
    </button>
  );
  return (
    <div className="files">
      {entry("An empty diagram", "Begin with nothing, and type the names of blocks.", {})}
      <h2>Examples</h2>
      {files?.examples.map(({ name, about }) => entry(name, about, { example: name }))}
      <h2>In {folder}</h2>
      {files?.diagrams.map(({ name, hasDraft }) =>
        entry(name, hasDraft ? "It has unsaved edits." : "", { file: name }),
      )}
      {files?.diagrams.length === 0 && <p className="muted">There are no diagram files yet.</p>}
    </div>
  );
}
