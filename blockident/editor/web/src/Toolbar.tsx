import type { Popup } from "./App";
import type { View } from "./api";
import { Icon, IconButton } from "./Icon";
import type { Editor } from "./useEditor";
import type { Runner } from "./useRun";
import type { Theme } from "./useTheme";

type Props = {
  editor: Editor;
  view: View;
  runner: Runner;
  theme: Theme;
  save: () => void;
  setPopup: (popup: Popup) => void;
};

const SPEEDS = [0.1, 1, 10, 100, 1000];

export function Toolbar({ editor, view, runner, theme, save, setPopup }: Props) {
  const names = [view.file, ...view.level];
  const setSpeed = (speed: number) => {
    runner.setSpeed(speed);
    if (runner.run.status === "live") runner.start("live", { speed });
  };
  return (
    <header className="toolbar">
      <img src="/icon.svg" alt="blockident" />
      <nav aria-label="Where you are">
        {names.map((name, depth) => (
          <button
            type="button"
            className="quiet"
            key={names.slice(0, depth + 1).join("/")}
            onClick={() => editor.enter(view.level.slice(0, depth))}
          >
            {name}
          </button>
        ))}
        <span className="muted">{view.hasEdits || !view.isOnDisk ? "not saved" : "saved"}</span>
      </nav>
      <div className="group">
        <button type="button" className="quiet" onClick={() => setPopup("open")}>
          Open
        </button>
        <button type="button" className="quiet" onClick={save}>
          Save
        </button>
        <button type="button" className="quiet" onClick={() => setPopup("saveAs")}>
          Save as
        </button>
      </div>
      <div className="group">
        <IconButton
          name="undo"
          label="Undo"
          disabled={!view.canUndo}
          onClick={() => editor.act("undo")}
        />
        <IconButton
          name="redo"
          label="Redo"
          disabled={!view.canRedo}
          onClick={() => editor.act("redo")}
        />
        <button
          type="button"
          className="quiet"
          title="Lay the blocks out afresh"
          onClick={editor.tidy}
        >
          Tidy
        </button>
      </div>
      <div className="group">
        <label title="Run again after every edit. Such a run writes no files.">
          <input
            type="checkbox"
            checked={runner.follows}
            onChange={(event) => runner.setFollows(event.target.checked)}
          />
          Follow edits
        </label>
        <button
          type="button"
          className="primary"
          onClick={() => editor.refresh().then(() => runner.start("whole"))}
        >
          <Icon name="run" /> Run
        </button>
        <button
          type="button"
          title="Run by the clock, and tune it as it goes"
          aria-pressed={runner.run.status === "live"}
          onClick={() => runner.start("live")}
        >
          <Icon name="live" /> Live
        </button>
        <select
          aria-label="Speed of a live run"
          value={runner.speed}
          onChange={(event) => setSpeed(Number(event.target.value))}
        >
          {SPEEDS.map((speed) => (
            <option key={speed} value={speed}>
              {speed}×
            </option>
          ))}
        </select>
        <button type="button" disabled={!runner.isBusy} onClick={runner.stop}>
          <Icon name="stop" /> Stop
        </button>
      </div>
      <div className="group">
        <IconButton name="theme" label="Light or dark" onClick={theme.toggle} />
        <IconButton name="keys" label="Keys and gestures" onClick={() => setPopup("keys")} />
      </div>
    </header>
  );
}
