import { useEffect, useState } from "react";
import { ask, type BlockType, CONFLICT, Refusal } from "./api";
import { Canvas } from "./Canvas";
import { Dialog, Keys, SaveAs } from "./Dialogs";
import { Drawer, type Tab } from "./Drawer";
import { FileList } from "./FileList";
import { Inspector } from "./Inspector";
import { Palette } from "./Palette";
import { Toolbar } from "./Toolbar";
import { useEditor } from "./useEditor";
import { useInsertion } from "./useInsertion";
import { useRun } from "./useRun";
import { useShortcuts } from "./useShortcuts";
import { useTheme } from "./useTheme";

export type Popup = "open" | "saveAs" | "keys" | null;

export function App() {
  const editor = useEditor();
  const runner = useRun(editor);
  const theme = useTheme();
  const insertion = useInsertion(editor);
  const [start, setStart] = useState({ palette: [] as BlockType[], folder: "" });
  const [popup, setPopup] = useState<Popup>(null);
  const [conflict, setConflict] = useState<{ text: string; file?: string } | null>(null);
  const [tab, setTab] = useState<Tab>("Scopes");
  const [dismissed, setDismissed] = useState("");
  const { view, report } = editor;

  useEffect(() => {
    ask<typeof start>("start").then(setStart, report);
  }, [report]);
  useEffect(() => {
    document.title = view ? `${view.hasEdits ? "• " : ""}${view.file} – blockident` : "blockident";
  }, [view]);

  const write = async (file?: string, replace = false) => {
    setConflict(null);
    try {
      await editor.request("save", { file, replace });
    } catch (failure) {
      if (!(failure instanceof Refusal && failure.status === CONFLICT)) throw failure;
      setConflict({ text: failure.message, file });
    }
    setPopup(null);
  };
  const save = () => (view?.isOnDisk ? write().catch(report) : setPopup("saveAs"));
  useShortcuts(editor, runner, { save, setPopup, insert: insertion.begin });

  const message = editor.error || (editor.notice === dismissed ? "" : editor.notice);
  const banner = message && (
    <div className={editor.error || !view ? "banner error" : "banner"} role="alert">
      <span>{message}</span>
      <button
        type="button"
        onClick={() => (editor.error ? editor.setError("") : setDismissed(editor.notice))}
      >
        Dismiss
      </button>
    </div>
  );
  if (!view) {
    return (
      <main className="welcome">
        <h1>
          <img src="/icon.svg" alt="" /> blockident
        </h1>
        {banner}
        {editor.isReady && <FileList editor={editor} folder={start.folder} />}
      </main>
    );
  }
  return (
    <div className="editor">
      <Toolbar
        editor={editor}
        view={view}
        runner={runner}
        theme={theme}
        save={save}
        setPopup={setPopup}
      />
      <Palette types={start.palette} insert={insertion.add} />
      <main className="middle">
        <div className="banners">
          {banner}
          {view.hasChangedOnDisk && (
            <div className="banner" role="alert">
              <span>{view.file} has changed on disk. Loading it replaces your edits.</span>
              <button type="button" onClick={() => editor.act("reload")}>
                Load it
              </button>
            </div>
          )}
        </div>
        <Canvas
          editor={editor}
          view={view}
          runner={runner}
          insertion={insertion}
          types={start.palette}
          isDark={theme.isDark}
        />
      </main>
      <Inspector editor={editor} view={view} runner={runner} setTab={setTab} />
      <Drawer
        editor={editor}
        view={view}
        runner={runner}
        isDark={theme.isDark}
        tab={tab}
        setTab={setTab}
      />
      {popup === "open" && (
        <Dialog title="Open" close={() => setPopup(null)}>
          <FileList editor={editor} folder={start.folder} done={() => setPopup(null)} />
        </Dialog>
      )}
      {popup === "saveAs" && (
        <SaveAs name={view.file} folder={start.folder} write={write} close={() => setPopup(null)} />
      )}
      {popup === "keys" && <Keys close={() => setPopup(null)} />}
      {conflict && (
        <Dialog title="Replace the file?" close={() => setConflict(null)}>
          <p>{conflict.text} Replacing it loses what is in it now.</p>
          <div className="choices">
            <button
              type="button"
              className="primary"
              onClick={() => {
                setConflict(null);
                setPopup("saveAs");
              }}
            >
              Choose another name
            </button>
            <button type="button" onClick={() => write(conflict.file, true).catch(report)}>
              Replace it
            </button>
          </div>
        </Dialog>
      )}
    </div>
  );
}
