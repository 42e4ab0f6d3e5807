import {
  Background,
  ConnectionLineType,
  Controls,
  type OnEdgesChange,
  type OnNodesChange,
  ReactFlow,
  SelectionMode,
  useReactFlow,
  ViewportPortal,
} from "@xyflow/react";
import { useEffect, useMemo, useRef, useState } from "react";
import type { Block, BlockType, Point, View } from "./api";
import { GRID, inPixels, inPoints, SCALE, spotOf } from "./geometry";
import { asChoice, DRAGGED } from "./Palette";
import { Picker } from "./Picker";
import { type BlockNode, BlockShape, type WireEdge, WireShape } from "./Shapes";
import { type Editor, wireId } from "./useEditor";
import type { Insertion } from "./useInsertion";
import type { Runner } from "./useRun";
import { useWiring } from "./useWiring";

type Props = {
  editor: Editor;
  view: View;
  runner: Runner;
  insertion: Insertion;
  types: BlockType[];
  isDark: boolean;
};

const NODE_TYPES = { block: BlockShape };
const EDGE_TYPES = { wire: WireShape };
const SNAP: Point = [GRID, GRID];
const PANNING_BUTTONS = [1, 2];
const FIT = { padding: "24px", maxZoom: 1 } as const;
const ADDING_KEYS = ["Shift", "Control", "Meta"];

export function goInto(editor: Editor, view: View, block: Block) {
  if (block.canEnter) editor.enter([...view.level, block.name]);
  else if (block.file) editor.open({ file: block.file }).catch(editor.report);
}

const isSame = (a: unknown, b: unknown) => JSON.stringify(a) === JSON.stringify(b);

/** Make the nodes for a view. Any that has not changed stays the same object, and is not redrawn. */
function nodesOf(view: View, selected: string[], culprit: string, old: BlockNode[]): BlockNode[] {
  const before = new Map(old.map((node) => [node.id, node]));
  return view.blocks.map((block) => {
    const path = [...view.level, block.name];
    const problems = view.problems
      .filter((problem) => isSame([...problem.level, problem.block].slice(0, path.length), path))
      .map((problem) =>
        problem.level.length > view.level.length ? { ...problem, member: null } : problem,
      );
    const data = { block, problems, hasFailed: `${culprit}/`.startsWith(`${path.join("/")}/`) };
    const own = before.get(block.name);
    const position = own?.dragging ? own.position : inPixels([block.x, block.y]);
    const changes = { data, position, selected: selected.includes(block.name) };
    if (own && isSame(changes, { data: own.data, position: own.position, selected: own.selected }))
      return own;
    const size = { width: block.width * SCALE, height: block.height * SCALE };
    return {
      ...own,
      ...changes,
      ...size,
      id: block.name,
      type: "block",
      ariaLabel: `Block ${block.name}`,
    };
  });
}

export function Canvas({ editor, view, runner, insertion, types, isDark }: Props) {
  const flow = useReactFlow();
  const wiring = useWiring(editor, view, insertion);
  const { selection, fits } = editor;
  const culprit = (runner.isCurrent && runner.run.culprit) || "";

  const [nodes, setNodes] = useState<BlockNode[]>([]);
  const latest = useRef({ nodes, selection, wasDragged: false });
  const keep = (next: BlockNode[]) => {
    latest.current.nodes = next;
    setNodes(next);
  };
  latest.current.selection = selection;
  // biome-ignore lint/correctness/useExhaustiveDependencies: `keep` holds only a ref and a setter
  useEffect(
    () => keep(nodesOf(view, selection.blocks, culprit, latest.current.nodes)),
    [view, selection, culprit],
  );
  // biome-ignore lint/correctness/useExhaustiveDependencies: it fits only when the editor asks
  useEffect(() => {
    if (view.blocks.length) flow.fitView(FIT);
    else flow.setViewport({ x: 0, y: 0, zoom: 1 });
  }, [fits]);

  const edges = useMemo(
    () =>
      [...new Map(view.wires.map((wire) => [wireId(wire), wire]))].map(
        ([id, wire]): WireEdge => ({
          id,
          type: "wire",
          data: { wire },
          source: wire.source.block,
          sourceHandle: wire.source.port,
          target: wire.target.block,
          targetHandle: wire.target.port,
          selected: selection.wires.includes(id),
        }),
      ),
    [view.wires, selection.wires],
  );

  const select = (changes: Partial<typeof selection>) => {
    const next = { ...latest.current.selection, ...changes };
    if (isSame(next, latest.current.selection)) return;
    latest.current.selection = next;
    editor.select(next);
  };
  const chosen = (items: { id: string; selected?: boolean }[]) =>
    items.filter((own) => own.selected).map((own) => own.id);
  const onNodesChange: OnNodesChange<BlockNode> = (changes) => {
    const before = latest.current.nodes;
    const next = changes.applyTo(before);
    keep(next);
    if (!isSame(chosen(next), chosen(before))) select({ blocks: chosen(next) });
    const isDragged = next.some((node) => node.dragging);
    const isDropped = latest.current.wasDragged && !isDragged;
    latest.current.wasDragged = isDragged;
    const isNudged =
      !isDragged && next.some((node, i) => !isSame(node.position, before[i]?.position));
    const moved = next.filter(
      ({ position, data }) => !isSame(position, inPixels([data.block.x, data.block.y])),
    );
    if ((isDropped || isNudged) && moved.length) {
      const places = Object.fromEntries(moved.map((node) => [node.id, inPoints(node.position)]));
      editor.edit(
        { op: "move", places, isDropped },
        isDropped ? undefined : `keys ${chosen(next)}`,
      );
    }
  };
  const onEdgesChange: OnEdgesChange<WireEdge> = (changes) =>
    select({ wires: chosen(changes.applyTo(edges)) });

  const { asking } = insertion;
  const { folded, branch } = wiring;
  return (
    <>
      <ReactFlow
        nodes={nodes}
        edges={edges}
        nodeTypes={NODE_TYPES}
        edgeTypes={EDGE_TYPES}
        onNodesChange={onNodesChange}
        onEdgesChange={onEdgesChange}
        onConnectEnd={wiring.onConnectEnd}
        onPointerDownCapture={wiring.onPointerDown}
        onNodeDoubleClick={(_, node) => goInto(editor, view, node.data.block)}
        onEdgeDoubleClick={(_, edge) => edge.data && runner.togglePin(edge.data.wire.path)}
        onDoubleClick={(event) =>
          (event.target as Element).matches(".react-flow__pane") &&
          insertion.begin("", spotOf(event))
        }
        onPointerMove={(event) => {
          insertion.pointer.current = spotOf(event);
        }}
        onPointerLeave={() => {
          insertion.pointer.current = null;
        }}
        onDragOver={(event) => event.preventDefault()}
        onDrop={(event) => {
          event.preventDefault();
          const title = event.dataTransfer.getData(DRAGGED);
          if (title) insertion.add(title, spotOf(event));
        }}
        connectionLineType={ConnectionLineType.Step}
        connectOnClick={false}
        snapToGrid
        snapGrid={SNAP}
        selectionOnDrag
        selectionMode={SelectionMode.Partial}
        panOnDrag={PANNING_BUTTONS}
        multiSelectionKeyCode={ADDING_KEYS}
        selectionKeyCode={null}
        deleteKeyCode={null}
        zoomOnDoubleClick={false}
        elevateEdgesOnSelect
        minZoom={0.05}
        maxZoom={2}
        forceColorMode={isDark ? "dark" : "light"}
      >
        <Background gap={2 * GRID} />
        <Controls showInteractive={false} fitViewOptions={FIT} />
        <ViewportPortal>
          {view.dots.map(inPixels).map(({ x, y }, i) => (
            // biome-ignore lint/suspicious/noArrayIndexKey: the dots have no state, and may repeat
            <span key={i} className="dot" style={{ left: x, top: y }} />
          ))}
        </ViewportPortal>
      </ReactFlow>
      {!view.blocks.length && (
        <p className="empty">
          Type a block's name, such as Step or RecursiveARX, or drag one in from the left.
        </p>
      )}
      {branch && (
        <svg className="branch" aria-hidden="true">
          <path d={`M${branch[0].x},${branch[0].y}V${branch[1].y}H${branch[1].x}`} />
        </svg>
      )}
      {asking && (
        <Picker
          spot={asking.spot}
          label="Add a block"
          first={asking.text}
          choices={types.map(asChoice)}
          pick={(title) =>
            insertion.add(title, asking.isAimed ? asking.spot : undefined, asking.source)
          }
          close={insertion.end}
        />
      )}
      {folded && (
        <Picker
          spot={folded.spot}
          label="Which output?"
          choices={
            view.blocks
              .find((block) => block.name === folded.block)
              ?.signals.map(({ port }) => ({ name: port })) ?? []
          }
          pick={(port) => folded.use({ block: folded.block, port })}
          close={wiring.unfold}
        />
      )}
    </>
  );
}
