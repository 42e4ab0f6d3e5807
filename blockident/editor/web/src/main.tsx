import "@xyflow/react/base.css";
import "uplot/dist/uPlot.min.css";
import "./page.css";
import "./canvas.css";
import "./panels.css";
import { ReactFlowProvider } from "@xyflow/react";
import { createRoot } from "react-dom/client";
import { App } from "./App";

// A restarted server on the same port has a new token, and that alone would not load the page.
window.addEventListener("hashchange", () => location.reload());

createRoot(document.getElementById("root") as HTMLElement).render(
  <ReactFlowProvider>
    <App />
  </ReactFlowProvider>,
);
