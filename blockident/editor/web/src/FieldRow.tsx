import { useEffect, useId, useRef, useState } from "react";
import { ask, type Field, type Files, type Problem, type Slider } from "./api";
import { IconButton } from "./Icon";
import { type Editor, newGesture } from "./useEditor";

type Props = { editor: Editor; block: string | null; field: Field; problems: Problem[] };

const PAUSE = 500; // milliseconds without a key, after which typed text is sent

// Text that was refused is kept for when its field is next shown, as it may have been much work.
const refused = new Map<string, { text: string; refusal: string }>();

/** A field's text, which is sent when the typing pauses or ends, and is not replaced meanwhile. */
function useTyping({ editor, block, field }: Props) {
  const place = JSON.stringify([editor.view?.file, editor.view?.level, block, field.keys]);
  const [typed, setTyped] = useState(refused.get(place)?.text ?? null);
  const [refusal, setRefusal] = useState(refused.get(place)?.refusal ?? "");
  const state = useRef({ unsent: null as string | null, timer: 0, gesture: newGesture() });
  const send = (text: string, gesture?: string) =>
    editor.tryEdit({ op: "set", block, keys: field.keys, text }, gesture).then(
      () => {
        refused.delete(place);
        setRefusal("");
        return true;
      },
      (failure: Error) => {
        refused.set(place, { text, refusal: failure.message });
        setRefusal(failure.message);
        return false;
      },
    );
  const sent = useRef(Promise.resolve(true));
  const flush = () => {
    const { unsent, timer, gesture } = state.current;
    clearTimeout(timer);
    state.current.unsent = null;
    if (unsent !== null) sent.current = send(unsent, gesture);
    return sent.current;
  };
  const type = (text: string) => {
    setTyped(text);
    clearTimeout(state.current.timer);
    state.current.unsent = text;
    state.current.timer = setTimeout(flush, PAUSE);
  };
  const end = async () => {
    const isTaken = flush();
    state.current.gesture = newGesture();
    if (!(await isTaken)) editor.setError(`Not changed: ${refused.get(place)?.refusal}`);
    else if (state.current.unsent === null) setTyped(null);
  };
  useEffect(() => {
    const warn = (event: Event) => {
      if (state.current.unsent === null) return;
      flush();
      event.preventDefault();
    };
    window.addEventListener("beforeunload", warn);
    return () => window.removeEventListener("beforeunload", warn);
  });
  return { text: typed ?? field.text, refusal, send, type, end };
}

export function FieldRow(props: Props) {
  const { editor, block, field, problems } = props;
  const { text, refusal, send, type, end } = useTyping(props);
  const [isTuned, setTuned] = useState(false);
  const [paths, setPaths] = useState<string[]>([]);
  const id = useId();
  const { widget, sliders, choices, chosen } = field;
  const name = field.keys.at(-1);
  useEffect(() => {
    if (widget === "file")
      ask<Files>("files").then((files) => setPaths(files.paths), editor.report);
  }, [widget, editor.report]);

  const faults = refusal
    ? [refusal]
    : problems.map(({ member, text }) =>
        member === name ? text.replace(/^./, (first) => first.toUpperCase()) : `${member}: ${text}`,
      );
  const typing = {
    id,
    value: text,
    placeholder: field.isRequired ? "required" : field.default,
    spellCheck: false,
    "aria-invalid": faults.length > 0,
    onChange: (event: { target: { value: string } }) => type(event.target.value),
    onBlur: end,
  };
  const list = (options: string[], none: string) => (
    <select id={id} value={field.text} onChange={(event) => send(event.target.value)}>
      <option value="">{none}</option>
      {[...new Set([...options, field.text])].filter(Boolean).map((option) => (
        <option key={option}>{option}</option>
      ))}
    </select>
  );
  const isTall = ["code", "lines", "formulas"].includes(widget);
  let control = (
    <input
      {...typing}
      list={`${id} choices`}
      onKeyDown={(event) => event.key === "Enter" && end()}
    />
  );
  if (isTall) {
    control = (
      <textarea
        {...typing}
        placeholder={field.default}
        rows={Math.max(text.split("\n").length, widget === "code" ? 4 : 1)}
      />
    );
  } else if (widget === "choice")
    control = list(choices, field.default ? `default: ${field.default}` : "default");
  else if (widget === "flag") {
    const toggle = (isOn: boolean) => send(String(isOn) === field.default ? "" : String(isOn));
    control = (
      <input
        id={id}
        type="checkbox"
        checked={(field.text || field.default) === "true"}
        onChange={(event) => toggle(event.target.checked)}
      />
    );
  }
  const pickColumn = (column: string) => {
    const next = chosen.includes(column)
      ? chosen.filter((own) => own !== column)
      : [...chosen, column];
    send(next.length ? JSON.stringify(next.length > 1 ? next : next[0]) : "");
  };
  const offered = widget === "file" ? paths : widget === "columns" ? choices : [];
  return (
    <div className={isTall ? "field tall" : "field"}>
      <div className="row">
        <label htmlFor={id} title={field.help}>
          {name}
        </label>
        {control}
        <IconButton
          name="tune"
          label={`Tune ${name}`}
          aria-pressed={isTuned}
          disabled={!sliders.length}
          onClick={() => setTuned(!isTuned)}
        />
      </div>
      <datalist id={`${id} choices`}>
        {(widget === "value" ? choices : []).map((choice) => (
          <option key={choice} value={choice} />
        ))}
      </datalist>
      {(widget === "columns" || !offered.includes(field.text)) && (
        <div className="chips">
          {offered
            .filter((own) => widget === "columns" || own.toLowerCase().includes(text.toLowerCase()))
            .map((own) => (
              <button
                type="button"
                key={own}
                aria-pressed={chosen.includes(own)}
                onClick={() => (widget === "file" ? send(own) : pickColumn(own))}
              >
                {own}
              </button>
            ))}
        </div>
      )}
      {isTuned &&
        sliders.map((slider) => (
          <Tuner
            key={slider.within.join()}
            editor={editor}
            block={block}
            field={field}
            slider={slider}
          />
        ))}
      {faults.map((fault) => (
        <p key={fault} className="fault">
          {fault}
        </p>
      ))}
      <p className="hint">{field.help.replaceAll("`", "")}</p>
    </div>
  );
}

/** A slider. Its range holds still while it is in use, and only its latest value is sent. */
function Tuner({ editor, block, field, slider }: Omit<Props, "problems"> & { slider: Slider }) {
  const [held, setHeld] = useState<Slider | null>(null);
  const state = useRef({ wanted: null as number | null, isBusy: false, gesture: newGesture() });
  const { low, high, step, value, within } = held ?? slider;
  const move = async (number: number) => {
    const own = state.current;
    setHeld({ low, high, step, within, value: number });
    own.wanted = number;
    if (own.isBusy) return;
    own.isBusy = true;
    for (let next: number | null = number; next !== null; next = own.wanted) {
      own.wanted = null;
      await editor.edit({ op: "set", block, keys: field.keys, within, number: next }, own.gesture);
    }
    own.isBusy = false;
  };
  const label = within.map((key) => (typeof key === "number" ? `[${key}]` : key)).join(" ");
  return (
    <label className="tuner">
      <span>{label}</span>
      <input
        type="range"
        aria-label={`${field.keys.at(-1)} ${label} slider`.replace("  ", " ")}
        min={low}
        max={high}
        step={step}
        value={state.current.isBusy ? value : slider.value}
        onChange={(event) => move(event.target.valueAsNumber)}
        onPointerDown={() => {
          state.current.gesture = newGesture();
        }}
        onBlur={() => setHeld(null)}
      />
      <small>
        <span>{low}</span>
        <span>{high}</span>
      </small>
    </label>
  );
}
