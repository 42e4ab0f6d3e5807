import { type ReactNode, useEffect, useRef, useState } from "react";
import { IconButton } from "./Icon";

export function Dialog({
  title,
  close,
  children,
}: {
  title: string;
  close: () => void;
  children: ReactNode;
}) {
  const dialog = useRef<HTMLDialogElement>(null);
  useEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} onClose={close} aria-label={title}>
      <h1>{title}</h1>
      {children}
      <IconButton name="close" label="Close" onClick={close} />
    </dialog>
  );
}

type SaveProps = {
  name: string;
  folder: string;
  write: (file: string) => Promise<void>;
  close: () => void;
};

export function SaveAs({ name, folder, write, close }: SaveProps) {
  const [file, setFile] = useState(name);
  const [refusal, setRefusal] = useState("");
  return (
    <Dialog title="Save as" close={close}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          write(file).catch((failure: Error) => setRefusal(failure.message));
        }}
      >
        <p className="muted">In {folder}</p>
        <div className="choices">
          <input
            aria-label="File name"
            required
            value={file}
            onChange={(event) => setFile(event.target.value)}
            onFocus={(event) => event.target.select()}
          />
          <button type="submit" className="primary">
            Save
          </button>
        </div>
        {refusal && <p className="fault">{refusal}</p>}
      </form>
    </Dialog>
  );
}

const KEYS = {
  "Add a block": "Type its name, double-click the canvas, or drag it from the palette",
  "Draw a wire": "Drag from a port to a port or a block, or choose under Inputs",
  Branch: "Drag from a wire. Let go on the canvas to add a block there",
  "Put a block into a wire": "Drop it on the wire",
  "See a signal": "Click its wire. Double-click to keep the plot",
  "Select several": "Drag round them, Shift-click, or Ctrl+A",
  "Move by keyboard": "Tab to a block, Enter, then the arrow keys",
  "Go to a block's form": "F2, then Tab. Esc leaves it",
  "Pan and zoom": "Drag with the right button or with Space held, and scroll",
  "Go into a subsystem, and back": "Double-click it; Esc",
  "Rename, delete": "F2, Delete",
  "Copy, cut, paste, duplicate": "Ctrl+C, X, V, D",
  "Undo, redo": "Ctrl+Z, Ctrl+Shift+Z",
  "Run, save, open": "Ctrl+Enter, Ctrl+S, Ctrl+O",
  "Zoom a plot, and back": "Drag across it; double-click",
};

export function Keys({ close }: { close: () => void }) {
  return (
    <Dialog title="Keys and gestures" close={close}>
      <table>
        <tbody>
          {Object.entries(KEYS).map(([what, how]) => (
            <tr key={what}>
              <th>{what}</th>
              <td>{how}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </Dialog>
  );
}
