import { useCallback, useEffect, useMemo, useRef, useState } from "react";
import { ask, type Plots, type Point, type Run } from "./api";
import { type Editor, wireId } from "./useEditor";

export type Runner = ReturnType<typeof useRun>;
type Mode = "follow" | "whole" | "live";

const LIVE_PAUSE = 60; // milliseconds between the pictures of a live run
const PIXELS = 900;

/** The latest run and its plots, which follow each edit unless that is switched off. */
export function useRun({ view, selection, report, opened, gesture }: Editor) {
  const [run, setRun] = useState<Run>({ status: "idle" });
  const [plots, setPlots] = useState<Plots | null>(null);
  const [starts, setStarts] = useState(0);
  const [follows, setFollows] = useState(true);
  const [withEarlier, setWithEarlier] = useState(true);
  const [speed, setSpeed] = useState(1);
  const [span, setSpan] = useState<Point | null>(null);
  const [pinned, setPinned] = useState<string[]>([]);

  const touched = view?.wires.find((wire) => wireId(wire) === selection.wires[0])?.path;
  const probes = useMemo(
    () => (touched && !pinned.includes(touched) ? [touched, ...pinned] : pinned),
    [touched, pinned],
  );

  const latest = useRef({ probes, speed });
  latest.current = { probes, speed };
  const start = useCallback(
    (mode: Mode, changes: { speed?: number } = {}) => {
      if (mode === "live") setSpan(null);
      const part = mode === "follow" ? gesture.current : undefined;
      const body = { ...latest.current, ...changes, mode, gesture: part };
      return ask("run", body).then(() => setStarts((count) => count + 1), report);
    },
    [report, gesture],
  );

  useEffect(() => {
    if (!opened) return;
    setPlots(null);
    setPinned([]);
    setSpan(null);
    setRun({ status: "idle" });
  }, [opened]);

  const isLive = run.status === "live";
  const canRun = view && !view.problems.length && (view.blocks.length || view.level.length);
  const willFollow = Boolean((follows || isLive) && canRun);
  // biome-ignore lint/correctness/useExhaustiveDependencies: each new stamp or document needs a run
  useEffect(() => {
    if (willFollow) start("follow");
  }, [view?.stamp, opened, willFollow, start]);

  // One request is under way at a time. Its answer is shown even if a newer run has begun, so that
  // the plots keep moving while a slider does.
  const polling = useRef({ isBusy: false, wanted: null as object | null });
  // biome-ignore lint/correctness/useExhaustiveDependencies: each start calls for new plots
  useEffect(() => {
    const state = polling.current;
    state.wanted = { probes, span, withEarlier, pixels: PIXELS };
    const poll = async () => {
      for (let body = state.wanted; body; body = state.wanted) {
        const found = await ask<Run>("plots", body);
        setRun(found);
        if (found.plots) setPlots(found.plots);
        if (found.missing?.length) start("follow");
        if (found.status === "live") await new Promise((done) => setTimeout(done, LIVE_PAUSE));
        else if (found.status !== "running" && state.wanted === body) state.wanted = null;
      }
    };
    if (state.isBusy) return;
    state.isBusy = true;
    poll()
      .catch(report)
      .finally(() => {
        state.isBusy = false;
      });
  }, [starts, probes, span, withEarlier, start, report]);

  const togglePin = (path: string) =>
    setPinned((old) => (old.includes(path) ? old.filter((own) => own !== path) : [...old, path]));
  const stop = () => ask("stop").catch(report);
  const isBusy = isLive || run.status === "running";
  return {
    run,
    plots,
    isBusy,
    isCurrent: run.stamp === view?.stamp,
    willFollow,
    start,
    stop,
    follows,
    setFollows,
    withEarlier,
    setWithEarlier,
    speed,
    setSpeed,
    span,
    setSpan,
    pinned,
    togglePin,
  };
}
