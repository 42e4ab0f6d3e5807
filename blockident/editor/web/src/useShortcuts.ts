import { useEffect, useRef } from "react";
import type { Popup } from "./App";
import { ask } from "./api";
import { type Editor, NONE, wireId } from "./useEditor";
import type { Runner } from "./useRun";

type Commands = {
  save: () => void;
  setPopup: (popup: Popup) => void;
  insert: (text?: string) => void;
};

const isTyping = ({ target }: Event) =>
  target instanceof Element &&
  target.matches("input:not([type=checkbox], [type=range]), textarea, select");

export function removeSelected({ view, selection, edit }: Editor) {
  const wires = view?.wires.filter((wire) => selection.wires.includes(wireId(wire))) ?? [];
  if (wires.length || selection.blocks.length) {
    edit({ op: "remove", blocks: selection.blocks, wires: wires.map((wire) => wire.entry) });
  }
}

function copiedText({ view, selection }: Editor): Promise<string> {
  const body = { blocks: selection.blocks, level: view?.level };
  return ask<{ text: string }>("copy", body).then(({ text }) => text);
}

export function duplicate(editor: Editor) {
  copiedText(editor).then((text) => editor.edit({ op: "paste", text }), editor.report);
}

/** The keys of the whole page. The dialog `Keys` lists them. */
export function useShortcuts(editor: Editor, runner: Runner, commands: Commands) {
  const copied = useRef<Promise<string> | null>(null); // where the clipboard cannot be written
  useEffect(() => {
    const { view, selection } = editor;
    if (!view) return;
    const copy = () => {
      const text = copiedText(editor);
      copied.current = text;
      const write = async () => {
        await navigator.clipboard.writeText(await text);
        copied.current = null;
      };
      write().catch(() => {});
      return text;
    };
    const committed = (command: () => void) => () => {
      (document.activeElement as HTMLElement | null)?.blur();
      command();
    };
    const anywhere: Record<string, () => void> = {
      "Ctrl+s": committed(commands.save),
      "Ctrl+Shift+s": committed(() => commands.setPopup("saveAs")),
      "Ctrl+o": () => commands.setPopup("open"),
      "Ctrl+enter": committed(() => editor.refresh().then(() => runner.start("whole"))),
    };
    const hasText = Boolean(getSelection()?.toString());
    const withBlocks: Record<string, () => void> = {
      "Ctrl+c": copy,
      "Ctrl+x": () => copy().then(() => removeSelected(editor), editor.report),
      "Ctrl+d": () => duplicate(editor),
      f2: () => document.querySelector<HTMLInputElement>("#name")?.select(),
    };
    const outsideFields: Record<string, () => void> = {
      "Ctrl+z": () => editor.act("undo"),
      "Ctrl+Shift+z": () => editor.act("redo"),
      "Ctrl+y": () => editor.act("redo"),
      "Ctrl+a": () => editor.select({ blocks: view.blocks.map((block) => block.name), wires: [] }),
      delete: () => removeSelected(editor),
      backspace: () => removeSelected(editor),
      escape: () => {
        if (selection.blocks.length || selection.wires.length) editor.select(NONE);
        else if (view.level.length) editor.enter(view.level.slice(0, -1));
      },
      "?": () => commands.setPopup("keys"),
      ...(selection.blocks.length && !hasText ? withBlocks : {}),
    };
    const onKey = (event: KeyboardEvent) => {
      if (document.querySelector("dialog[open]") || event.altKey || !event.key) return;
      const control =
        event.ctrlKey || event.metaKey ? `Ctrl+${event.shiftKey ? "Shift+" : ""}` : "";
      const key = control + event.key.toLowerCase();
      const typed = /^[a-z/]$/.test(key) ? () => commands.insert(key.replace("/", "")) : undefined;
      const leave = key === "escape" ? committed(() => {}) : undefined;
      const command = anywhere[key] ?? (isTyping(event) ? leave : (outsideFields[key] ?? typed));
      if (command) {
        event.preventDefault();
        command();
      }
    };
    const onPaste = async (event: ClipboardEvent) => {
      if (isTyping(event)) return;
      const text = event.clipboardData?.getData("text/plain") ?? "";
      editor.edit({ op: "paste", text: (await copied.current) ?? text });
    };
    window.addEventListener("keydown", onKey);
    document.addEventListener("paste", onPaste);
    return () => {
      window.removeEventListener("keydown", onKey);
      document.removeEventListener("paste", onPaste);
    };
  });
}
