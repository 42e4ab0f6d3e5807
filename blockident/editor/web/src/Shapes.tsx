// How React Flow draws a block and a wire.

import {
  type Edge,
  type EdgeProps,
  getSmoothStepPath,
  Handle,
  type Node,
  type NodeProps,
  Position,
  useUpdateNodeInternals,
} from "@xyflow/react";
import { memo, useEffect, useRef } from "react";
import type { Block, Port, Problem, Wire } from "./api";
import { GRID, inPixels, MORE, SCALE } from "./geometry";

export type BlockNode = Node<{ block: Block; problems: Problem[]; hasFailed: boolean }, "block">;
export type WireEdge = Edge<{ wire: Wire }, "wire">;

export const BlockShape = memo(
  ({ id, data: { block, problems, hasFailed } }: NodeProps<BlockNode>) => {
    const measure = useUpdateNodeInternals();
    const ports = JSON.stringify([block.inputs, block.outputs, block.width]);
    const measured = useRef(ports);
    useEffect(() => {
      if (measured.current !== ports) measure(id);
      measured.current = ports;
    }, [id, ports, measure]);

    const side = (own: Port[], isInput: boolean) => (
      <div className={isInput ? "ports inputs" : "ports outputs"}>
        {own.map(({ name, offset, isWired }) => {
          const fault = problems.find((problem) => problem.member === name)?.text;
          return (
            <span key={name} className={fault ? "faulty" : ""} title={fault}>
              {name === MORE ? "more" : name}
              <Handle
                id={name}
                type={isInput ? "target" : "source"}
                position={isInput ? Position.Left : Position.Right}
                className={isWired ? "wired" : ""}
                style={{ top: offset * SCALE }}
                data-input={isInput ? name : undefined}
                data-output={isInput ? undefined : name}
              />
            </span>
          );
        })}
      </div>
    );
    const isPort = (name: string | null) =>
      [...block.inputs, ...block.outputs].some((port) => port.name === name);
    const isFaulty = hasFailed || problems.some((problem) => !isPort(problem.member));
    return (
      <div
        className={`block${isFaulty ? " faulty" : ""}${block.isEstimator ? " estimator" : ""}`}
        data-block={id}
      >
        {side(block.inputs, true)}
        <div className="caption">
          {block.lines.map(({ text, style }, i) => (
            // biome-ignore lint/suspicious/noArrayIndexKey: the lines have no state, and may repeat
            <span key={i} className={style}>
              {text}
            </span>
          ))}
        </div>
        {side(block.outputs, false)}
        {isFaulty && (
          <span className="badge" title={problems.map((problem) => problem.text).join("\n")}>
            !
          </span>
        )}
      </div>
    );
  },
);

export const WireShape = memo((props: EdgeProps<WireEdge>) => {
  const { sourceX, sourceY, targetX, targetY, id } = props;
  const { wire } = props.data as { wire: Wire };
  const points = wire.points.map(inPixels);
  const isAt = (i: number, x: number, y: number) => {
    const point = points.at(i);
    return point && Math.abs(point.x - x) < GRID * 0.9 && Math.abs(point.y - y) < 2;
  };
  // While a block is dragged, its wires take any way. The server routes them once it is dropped.
  const isRouted = isAt(0, sourceX, sourceY) && isAt(-1, targetX, targetY);
  const path = isRouted
    ? `M${points.map(({ x, y }) => `${x},${y}`).join("L")}`
    : getSmoothStepPath({ ...props, borderRadius: 0 })[0];
  const tip = (isRouted && points.at(-1)) || { x: targetX, y: targetY };
  return (
    <g className={`wire${wire.width ? " wide" : ""}${isRouted ? "" : " loose"}`} data-wire={id}>
      <title>{`${wire.path}. ${wire.about}`}</title>
      <path className="reach" d={path} />
      <path className="line" d={path} />
      <path className="arrow" d={`M${tip.x},${tip.y}l-9,-4v8z`} />
      <text x={sourceX + 2} y={sourceY - 5}>
        {wire.width}
      </text>
    </g>
  );
});
