import { useEffect, useState } from "react";
import { ask, download, type Run, type Section, type View } from "./api";
import { Icon } from "./Icon";
import { Plot } from "./Plot";
import type { Editor } from "./useEditor";
import type { Runner } from "./useRun";

const TABS = ["Scopes", "Estimates", "Faults"] as const;
export type Tab = (typeof TABS)[number];
type Props = {
  editor: Editor;
  view: View;
  runner: Runner;
  isDark: boolean;
  tab: Tab;
  setTab: (tab: Tab) => void;
};

const DOWNLOADS = [
  {
    request: "report",
    label: "Report",
    ending: ".html",
    about: "The verdicts and their evidence, as one page",
  },
  { request: "data", label: "Data", ending: ".csv", about: "The recorded signals" },
  {
    request: "c",
    label: "C",
    ending: ".zip",
    about: "The diagram as C, between its Inports and Outports",
  },
  {
    request: "c32",
    label: "C in float",
    ending: "_float.zip",
    about: "The same in single precision",
  },
];
const LEAST_HEIGHT = 40;

function inWords({ status, isPaced, done = 0, total = 0, seconds = 0 }: Run): string {
  const samples = `${done.toLocaleString("en")} samples`;
  const time = seconds < 1 ? `${Math.ceil(1000 * seconds)} ms` : `${seconds.toFixed(1)} s`;
  return {
    idle: "",
    running: total ? `Running: ${Math.floor((100 * done) / total)}%` : "Running",
    live: `Live: ${samples}`,
    done: `${samples} in ${time}${isPaced ? ", live" : ""}`,
    stopped: `${isPaced ? "Live run stopped" : "Stopped"} after ${samples}`,
    failed: "The run failed",
  }[status];
}

/** The panel under the canvas, with a run's scopes and estimates, and the diagram's faults. */
export function Drawer(props: Props) {
  const { editor, view, runner, tab, setTab } = props;
  const { run, plots } = runner;
  const [height, setHeight] = useState(Math.round(innerHeight * 0.38));
  const [fetching, setFetching] = useState("");
  const resize = (wanted: number) =>
    setHeight(Math.max(LEAST_HEIGHT, Math.min(wanted, innerHeight - 140)));
  const count = view.problems.length;
  const isStale = plots !== null && plots.stamp !== view.stamp;
  const isLeft = isStale && !runner.willFollow && !runner.isBusy;
  const fetchFile = (request: string, ending: string) => {
    setFetching(request);
    download(request, view.file.replace(/^.*\/|\.json$/gi, "") + ending)
      .catch(editor.report)
      .finally(() => setFetching(""));
  };
  return (
    <section className="drawer" style={{ height }} aria-label="Results">
      <hr
        tabIndex={0}
        aria-label="Height of the results"
        aria-valuenow={height}
        onPointerDown={(event) => event.currentTarget.setPointerCapture(event.pointerId)}
        onPointerMove={(event) => event.buttons && resize(innerHeight - event.clientY)}
        onKeyDown={(event) => resize(height + ({ ArrowUp: 30, ArrowDown: -30 }[event.key] ?? 0))}
      />
      <header>
        <div role="tablist">
          {TABS.map((own) => (
            <button
              type="button"
              role="tab"
              key={own}
              aria-selected={own === tab}
              onClick={() => setTab(own)}
            >
              {own}
              {own === "Faults" && count > 0 && <span className="count">{count}</span>}
            </button>
          ))}
        </div>
        <span className="muted status" role="status">
          {isLeft ? "The plots are from before your last edit" : inWords(run)}
          {run.status === "running" && <progress value={run.done} max={run.total || 1} />}
        </span>
        {runner.span && (
          <button type="button" onClick={() => runner.setSpan(null)}>
            Show all
          </button>
        )}
        <label title="Draw the run before your last change, faintly">
          <input
            type="checkbox"
            checked={runner.withEarlier}
            onChange={(event) => runner.setWithEarlier(event.target.checked)}
          />
          Last run
        </label>
        {DOWNLOADS.map(({ request, label, ending, about }) => (
          <button
            type="button"
            className="quiet"
            key={request}
            title={about}
            disabled={fetching === request}
            onClick={() => fetchFile(request, ending)}
          >
            <Icon name="download" /> {label}
          </button>
        ))}
      </header>
      {run.error && runner.isCurrent && (
        <div className="banner error" role="alert">
          {run.error}
        </div>
      )}
      <div className={isStale && tab !== "Faults" ? "scroll stale" : "scroll"} role="tabpanel">
        {tab === "Scopes" && <Scopes {...props} />}
        {tab === "Estimates" && <Estimates {...props} />}
        {tab === "Faults" && <Faults {...props} />}
      </div>
    </section>
  );
}

function Scopes(props: Props) {
  const { view, runner, isDark } = props;
  const { plots } = runner;
  if (!plots?.panels.length) {
    if (view.problems.length) return <Faults {...props} />;
    return (
      <p className="muted note">
        Click a wire to see its signal, or add a Scope. Drag across a plot to zoom.
      </p>
    );
  }
  return (
    <div className="plots">
      {plots.panels.map((panel) => (
        <Plot key={panel.key} panel={panel} plots={plots} runner={runner} isDark={isDark} />
      ))}
      {plots.hidden > 0 && <p className="muted note">{plots.hidden} more are not shown.</p>}
    </div>
  );
}

function Estimates({ runner: { run, isBusy, isCurrent } }: Props) {
  const [found, setFound] = useState<Section[] | string>("Judging the estimates…");
  // biome-ignore lint/correctness/useExhaustiveDependencies: a run's time tells it from the last
  useEffect(() => {
    if (isBusy || !isCurrent) return;
    let isWanted = true;
    const take = (answer: typeof found) => isWanted && setFound(answer);
    const judge = () =>
      ask<{ sections: Section[] }>("findings").then(
        ({ sections }) => take(sections.length ? sections : "The diagram has no estimator."),
        (failure: Error) => take(failure.message),
      );
    const timer = setTimeout(judge, 80); // so that a slider's passing values are not all judged
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [isBusy, isCurrent, run.seconds]);
  if (run.status === "live")
    return <p className="muted note">Stop the live run to judge its estimates.</p>;
  if (typeof found === "string")
    return (
      <p className="muted note">{isCurrent ? found : "Run the diagram to judge its estimates."}</p>
    );
  return (
    <div className="findings">
      {found.map(({ title, rows, hasHeader, grade, verdict, notes }) => (
        <article key={title}>
          <h2>{title}</h2>
          <table>
            <tbody>
              {rows.map((row, i) => {
                const Cell = hasHeader && i === 0 ? "th" : "td";
                return (
                  <tr key={row[0]}>
                    <Cell>{row[0]}</Cell>
                    <Cell>{row[1]}</Cell>
                    <Cell>{row[2]}</Cell>
                  </tr>
                );
              })}
            </tbody>
          </table>
          <div>
            {verdict && (
              <p className="verdict" data-grade={grade}>
                {verdict}
              </p>
            )}
            {notes.map((note) => (
              <p key={note} className="muted">
                {note}
              </p>
            ))}
          </div>
        </article>
      ))}
    </div>
  );
}

function Faults({ editor, view }: Props) {
  if (!view.problems.length) return <p className="muted note">There are no faults.</p>;
  return (
    <ul className="faults">
      {view.problems.map((problem) => {
        const { level, block, member, text, wire } = problem;
        const place = [[...level, block ?? ""].filter(Boolean).join("/"), member]
          .filter(Boolean)
          .join(".");
        const isHere = level.join("/") === view.level.join("/");
        const blocks = block ? [block] : [];
        return (
          <li key={JSON.stringify(problem)}>
            <button
              type="button"
              className="quiet"
              onClick={() =>
                isHere ? editor.select({ blocks, wires: [] }) : editor.enter(level, blocks)
              }
            >
              <b>{place}</b> {text}
            </button>
            {wire && isHere && (
              <button type="button" onClick={() => editor.edit({ op: "remove", wires: wire })}>
                Remove the wire
              </button>
            )}
          </li>
        );
      })}
    </ul>
  );
}
