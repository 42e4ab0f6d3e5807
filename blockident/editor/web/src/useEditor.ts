import { useCallback, useEffect, useMemo, useRef, useState } from "react";
import { ask, type Edit, type View, type Wire } from "./api";

export type Selection = { blocks: string[]; wires: string[] };
export type Editor = ReturnType<typeof useEditor>;
type Nothing = { file: null; notice: string };

export const NONE: Selection = { blocks: [], wires: [] };
export const wireId = ({ source, target }: Wire) => JSON.stringify([source, target]);
export const newGesture = () => String(Math.random());

/** The document as the server shows it. Requests go one at a time, so edits keep their order. */
export function useEditor() {
  const [shown, setShown] = useState<View | Nothing | null>(null);
  const [selection, setSelection] = useState(NONE);
  const [error, setError] = useState("");
  const [opened, setOpened] = useState(0); // counts the documents
  const [fits, setFits] = useState(0); // counts the times that the canvas should show all
  const place = useRef({ level: [] as string[], selected: null as string | null });
  const queue = useRef<Promise<unknown>>(Promise.resolve());
  const gesture = useRef<string | undefined>(undefined);

  const report = useCallback((failure: unknown) => {
    setError(failure instanceof Error ? failure.message : String(failure));
  }, []);

  const actions = useMemo(() => {
    /** Do some work in its turn, and then show the outcome, even if the work was refused. */
    const inTurn = (work: () => Promise<unknown>): Promise<View | Nothing> => {
      const show = async () => {
        const view = await ask<View | Nothing>("view", place.current);
        if (view.file !== null) place.current.level = view.level;
        setShown(view);
        return view;
      };
      const turn = queue.current.then(work).then(show, async (failure) => {
        await show();
        throw failure;
      });
      queue.current = turn.catch(() => {});
      return turn;
    };
    const choose = (next: Selection) => {
      place.current.selected = next.blocks.length === 1 ? (next.blocks[0] ?? null) : null;
      setSelection(next);
    };
    const request = (name: string, body: object = {}) =>
      inTurn(async () => {
        gesture.current = undefined;
        await ask(name, body);
        setError("");
      });
    const tryEdit = (edit: Edit, part?: string) => {
      const { level } = place.current;
      return inTurn(async () => {
        const { selected } = await ask<{ selected: string[] | null }>("edit", {
          edit,
          level,
          gesture: part,
        });
        gesture.current = part;
        if (selected) choose({ blocks: selected, wires: [] });
        setError("");
      });
    };
    const enter = (level: string[], blocks: string[] = []) =>
      inTurn(async () => {
        place.current.level = level;
        choose({ blocks, wires: [] });
      }).then(() => setFits((count) => count + 1), report);
    return {
      request,
      tryEdit,
      enter,
      act: (name: string) => request(name).catch(report),
      edit: (edit: Edit, part?: string) => tryEdit(edit, part).catch(report),
      tidy: () => tryEdit({ op: "tidy" }).then(() => setFits((count) => count + 1), report),
      refresh: () => inTurn(() => ask("refresh")).catch(report),
      select: (next: Selection) => {
        const before = place.current.selected;
        choose(next);
        if (before !== place.current.selected) inTurn(async () => {}).catch(report);
      },
      open: async (which: { file?: string; example?: string }) => {
        place.current = { level: [], selected: null };
        await request("open", which);
        setOpened((count) => count + 1);
        await enter([]);
      },
    };
  }, [report]);

  useEffect(() => {
    actions.enter([]);
    window.addEventListener("focus", actions.refresh);
    return () => window.removeEventListener("focus", actions.refresh);
  }, [actions]);

  const view = shown?.file ? shown : null;
  const notice = shown?.notice ?? "";
  return {
    ...actions,
    view,
    isReady: shown !== null,
    notice,
    selection,
    error,
    setError,
    report,
    opened,
    fits,
    gesture,
  };
}
