import { useReactFlow } from "@xyflow/react";
import { useRef, useState } from "react";
import type { End } from "./api";
import { inPoints, type Spot } from "./geometry";
import { type Editor, newGesture } from "./useEditor";

type Asking = { spot: Spot; isAimed: boolean; text: string; source?: End };
export type Insertion = ReturnType<typeof useInsertion>;

/** Adding blocks: from the palette, by typing, or at the loose end of a new wire. */
export function useInsertion(editor: Editor) {
  const flow = useReactFlow();
  const pointer = useRef<Spot | null>(null); // while it is over the canvas
  const [asking, setAsking] = useState<Asking | null>(null);

  const middle = (): Spot => {
    const area = document.querySelector(".react-flow")?.getBoundingClientRect() ?? new DOMRect();
    return { x: area.x + area.width / 2, y: area.y + area.height / 2 };
  };
  const add = async (title: string, spot?: Spot, source?: End) => {
    const at = inPoints(flow.screenToFlowPosition(spot ?? middle()));
    const gesture = newGesture();
    const isDropped = spot !== undefined && !source;
    const view = await editor.edit({ op: "add", title, at, isDropped }, gesture);
    if (!view?.file) return;
    const added = view.blocks.find((block) => block.name === view.form.name);
    if (source && added?.inputs[0]) {
      const target = { block: added.name, port: added.inputs[0].name };
      await editor.edit({ op: "connect", source, target }, gesture);
    }
  };
  const begin = (text = "", spot?: Spot, source?: End) => {
    const aim = spot ?? pointer.current;
    setAsking({ spot: aim ?? middle(), isAimed: aim !== null, text, source });
  };
  return { add, begin, asking, end: () => setAsking(null), pointer };
}
