import type { FinalConnectionState } from "@xyflow/react";
import { useState } from "react";
import type { End, View } from "./api";
import { MORE, type Spot, spotOf } from "./geometry";
import { type Editor, wireId } from "./useEditor";
import type { Insertion } from "./useInsertion";

const DRAG = 6; // pixels, beyond which a press on a wire is no click

/** The ways to draw a wire: between ports, from or to another wire, onto a block, or to a new one. */
export function useWiring(editor: Editor, view: View, insertion: Insertion) {
  const [branch, setBranch] = useState<[Spot, Spot] | null>(null);
  const [folded, setFolded] = useState<{
    spot: Spot;
    block: string;
    use: (source: End) => void;
  } | null>(null);

  const under = ({ x, y }: Spot, key: string) =>
    document.elementFromPoint(x, y)?.closest(`[data-${key}]`)?.getAttribute(`data-${key}`);
  const blockAt = (spot: Spot) => view.blocks.find((block) => block.name === under(spot, "block"));
  const wireAt = (spot: Spot) => view.wires.find((wire) => wireId(wire) === under(spot, "wire"));
  const withOutput = (source: End, spot: Spot, use: (source: End) => void) =>
    source.port === MORE ? setFolded({ spot, block: source.block, use }) : use(source);
  const connect = (from: End, target: End, spot: Spot) =>
    withOutput(from, spot, (source) => editor.edit({ op: "connect", source, target }));

  const fromOutput = (source: End, spot: Spot) => {
    const block = blockAt(spot);
    // Let go on a box, it takes whichever input the server finds for it.
    const port = under(spot, "input") ?? (block?.name === source.block ? undefined : "");
    if (block && port !== undefined) connect(source, { block: block.name, port }, spot);
    else if (!block && document.elementFromPoint(spot.x, spot.y)?.matches(".react-flow__pane")) {
      withOutput(source, spot, (own) => insertion.begin("", spot, own));
    }
  };
  const fromInput = (target: End, spot: Spot) => {
    const block = blockAt(spot);
    const port =
      under(spot, "output") ?? (block?.name === target.block ? undefined : block?.outputs[0]?.name);
    const source = block && port ? { block: block.name, port } : wireAt(spot)?.source;
    if (source) connect(source, target, spot);
  };

  const onConnectEnd = (
    event: MouseEvent | TouchEvent,
    { fromHandle, toHandle, isValid }: FinalConnectionState,
  ) => {
    if (!fromHandle) return;
    const spot = spotOf("changedTouches" in event ? (event.changedTouches[0] as Touch) : event);
    const [from, to] = [fromHandle, toHandle].map((own) => ({
      block: own?.nodeId ?? "",
      port: own?.id ?? "",
    })) as [End, End];
    const isForward = fromHandle.type === "source";
    if (isValid) connect(isForward ? from : to, isForward ? to : from, spot);
    else (isForward ? fromOutput : fromInput)(from, spot);
  };

  const onPointerDown = (press: React.PointerEvent) => {
    const first = spotOf(press);
    const wire = press.button === 0 && wireAt(first);
    if (!wire) return;
    const ends = new AbortController();
    const isFar = (event: PointerEvent) =>
      Math.hypot(event.clientX - first.x, event.clientY - first.y) > DRAG;
    window.addEventListener(
      "pointermove",
      (event) => isFar(event) && setBranch([first, spotOf(event)]),
      ends,
    );
    const release = (event: PointerEvent) => {
      ends.abort();
      setBranch(null);
      if (isFar(event)) fromOutput(wire.source, spotOf(event));
    };
    window.addEventListener("pointerup", release, ends);
  };

  return { onConnectEnd, onPointerDown, branch, folded, unfold: () => setFolded(null) };
}
