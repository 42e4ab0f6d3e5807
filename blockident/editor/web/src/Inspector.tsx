import { useState } from "react";
import type { Block, Field, Problem, View, Wire } from "./api";
import { goInto } from "./Canvas";
import type { Tab } from "./Drawer";
import { FieldRow } from "./FieldRow";
import { Help } from "./Palette";
import { type Editor, wireId } from "./useEditor";
import type { Runner } from "./useRun";
import { duplicate, removeSelected } from "./useShortcuts";

type Props = { editor: Editor; view: View; runner: Runner; setTab: (tab: Tab) => void };

/** The form of what is selected: a block, a wire, several blocks, or else the diagram itself. */
export function Inspector(props: Props) {
  const { editor, view } = props;
  const wire = view.wires.find((own) => wireId(own) === editor.selection.wires[0]);
  const count = editor.selection.blocks.length;
  let form = <BlockForm key={[view.file, ...view.level, view.form.name].join("/")} {...props} />;
  if (count > 1) form = <Several editor={editor} count={count} />;
  else if (wire && !count) form = <WireForm {...props} wire={wire} />;
  return (
    <aside className="inspector scroll" aria-label="Parameters">
      {form}
    </aside>
  );
}

function Removal({ editor, canCopy }: { editor: Editor; canCopy?: boolean }) {
  return (
    <div className="choices">
      {canCopy && (
        <button type="button" onClick={() => duplicate(editor)}>
          Duplicate
        </button>
      )}
      <button type="button" onClick={() => removeSelected(editor)}>
        Delete
      </button>
    </div>
  );
}

function Several({ editor, count }: { editor: Editor; count: number }) {
  return (
    <>
      <h2>{count} blocks</h2>
      <Removal editor={editor} canCopy />
    </>
  );
}

function WireForm({ editor, runner, wire }: Props & { wire: Wire }) {
  return (
    <>
      <h2>{wire.path}</h2>
      <p className="muted">
        It goes to {wire.target.block}.{wire.target.port}. {wire.about}
      </p>
      <label>
        <input
          type="checkbox"
          checked={runner.pinned.includes(wire.path)}
          onChange={() => runner.togglePin(wire.path)}
        />
        Keep its plot
      </label>
      <Removal editor={editor} />
    </>
  );
}

function BlockForm(props: Props) {
  const { editor, view, setTab } = props;
  const { name, title, help, fields } = view.form;
  const block = view.blocks.find((own) => own.name === name);
  const problems = view.problems.filter(
    (own) => own.block === name && own.level.join("/") === view.level.join("/"),
  );
  const head = (problem: Problem) => problem.member?.split(/[.[,]/)[0];
  const isAbout = (problem: Problem, { keys }: Field) =>
    head(problem) === keys.at(-1) || (problem.member ?? "").startsWith(keys.join("."));
  const isOnInput = (problem: Problem) =>
    block?.inputs.some((port) => port.name === problem.member);
  const elsewhere = problems.filter(
    (own) => !isOnInput(own) && !fields.some((field) => isAbout(own, field)),
  );
  // A field stays where it was when the form opened, so that it does not jump away while in use.
  const [rare] = useState(() =>
    fields.filter((own) => !own.isCommon).map((own) => own.keys.join()),
  );
  const rows = (isRare: boolean) =>
    fields
      .filter((field) => rare.includes(field.keys.join()) === isRare)
      .map((field) => (
        <FieldRow
          key={field.keys.join()}
          editor={editor}
          block={name}
          field={field}
          problems={problems.filter((own) => isAbout(own, field))}
        />
      ));
  const [summary = "", ...rest] = help.split("\n\n");
  return (
    <>
      {block ? <Name editor={editor} block={block} /> : <h2>{title}</h2>}
      <p className="muted">
        {block
          ? `${title}. ${summary.replaceAll("`", "")}`
          : "Select a block for its parameters, or a wire for its signal."}
      </p>
      {elsewhere.map((problem) => (
        <p key={problem.member + problem.text} className="fault">
          {problem.member && `${problem.member}: `}
          {problem.text}
        </p>
      ))}
      {block?.isEstimator && (
        <button type="button" onClick={() => setTab("Estimates")}>
          Estimates and verdict
        </button>
      )}
      {block && (block.canEnter || block.file) && (
        <button type="button" onClick={() => goInto(editor, view, block)}>
          {block.file ? "Open its file" : "Go inside"}
        </button>
      )}
      {rows(false)}
      {rare.length > 0 && (
        <details>
          <summary>More parameters</summary>
          {rows(true)}
        </details>
      )}
      {block && <Ports {...props} block={block} problems={problems} />}
      {rest.length > 0 && (
        <details>
          <summary>Help</summary>
          <Help text={rest.join("\n\n")} />
        </details>
      )}
      {block && <Removal editor={editor} canCopy />}
    </>
  );
}

function Name({ editor, block }: { editor: Editor; block: Block }) {
  return (
    <input
      id="name"
      aria-label="Name"
      defaultValue={block.name}
      spellCheck={false}
      onKeyDown={(event) => {
        if (event.key === "Escape") event.currentTarget.value = block.name;
        if (event.key === "Enter" || event.key === "Escape") event.currentTarget.blur();
      }}
      onBlur={({ target }) => {
        if (target.value === block.name) return;
        editor.tryEdit({ op: "rename", block: block.name, name: target.value }).catch((failure) => {
          target.value = block.name;
          editor.report(failure);
        });
      }}
    />
  );
}

/** The inputs, which can be wired here without a mouse, and the outputs, which can be plotted. */
function Ports({
  editor,
  view,
  runner,
  block,
  problems,
}: Props & { block: Block; problems: Problem[] }) {
  const sources = view.blocks.flatMap((own) =>
    own.signals.map(({ port }) => ({ block: own.name, port })),
  );
  const named = ({ block, port }: Wire["source"]) => `${block}.${port}`;
  return (
    <>
      {block.inputs.length > 0 && (
        <details open={block.inputs.length < 9}>
          <summary>Inputs</summary>
          {block.inputs.map(({ name: port }) => {
            const wires = view.wires.filter(
              ({ target }) => target.block === block.name && target.port === port,
            );
            const rewire = (chosen: string) => {
              const source = sources.find((own) => named(own) === chosen);
              const target = { block: block.name, port };
              editor.edit(
                source
                  ? { op: "connect", source, target }
                  : { op: "remove", wires: wires.map((own) => own.entry) },
              );
            };
            return (
              <div key={port} className="field">
                <label>
                  <span>{port}</span>
                  <select
                    aria-label={`Input ${port}`}
                    value={wires[0] ? named(wires[0].source) : ""}
                    onChange={(event) => rewire(event.target.value)}
                  >
                    <option value="">not wired</option>
                    {[...new Set([...sources, ...wires.map((own) => own.source)].map(named))].map(
                      (own) => (
                        <option key={own}>{own}</option>
                      ),
                    )}
                  </select>
                </label>
                {problems
                  .filter((own) => own.member === port)
                  .map(({ text }) => (
                    <p key={text} className="fault">
                      {text}
                    </p>
                  ))}
              </div>
            );
          })}
        </details>
      )}
      {block.signals.length > 0 && (
        <details open>
          <summary>Plot an output</summary>
          <div className="chips">
            {block.signals.map(({ port, path }) => (
              <button
                type="button"
                key={port}
                aria-pressed={runner.pinned.includes(path)}
                onClick={() => runner.togglePin(path)}
              >
                {port}
              </button>
            ))}
          </div>
        </details>
      )}
    </>
  );
}
