"""The runs of one document: which is under way, and the plots of the last two."""

from typing import Any

from blockident.editor.plots import Plots
from blockident.editor.runs import Job, differences
from blockident.errors import RunError


class Runner:
    def __init__(self) -> None:
        self.job: Job | None = None
        self._plots: Plots | None = None
        self._earlier: Plots | None = None
        self._gesture: str | None = None

    def start(self, job: Job, gesture: str | None = None) -> None:
        """Start a job. Throughout one gesture, the plots from before it stay the earlier ones."""
        old = self.job
        self._take_result()
        if old and (gesture is None or gesture != self._gesture):
            if job.speed or old.speed or old.error:
                self._earlier = None
            elif old.stamp != job.stamp:
                self._earlier = self._plots
        self.stop()
        self.job, self._gesture = job, gesture
        job.start(after=old)

    def follow(self, job: Job, gesture: str | None) -> None:
        """Start a job unless it would show nothing new. A live run goes on with its diagram."""
        old, has_all = self.job, not self._missing(job.probes)
        if old and old.stamp == job.stamp and has_all:
            return
        if old and old.speed and not old.stop.is_set() and not old.ended.is_set():
            if has_all and differences(old.diagram, job.diagram) is not None:
                old.diagram, old.stamp = job.diagram, job.stamp
                return
            job.speed = old.speed
        self.start(job, gesture)

    def stop(self) -> None:
        if self.job:
            self.job.stop.set()

    def described(
        self,
        stamp: str,
        probes: list[str],
        span: tuple[float, float] | None,
        pixels: int,
        with_earlier: bool,
    ) -> dict[str, Any]:
        """Describe the latest job. `stamp` is that of the diagram as it is now."""
        if (job := self.job) is None:
            return {"status": "idle"}
        status, error = job.status, job.error  # first, so that no last result is missed
        self._take_result()
        done, plots = job.done, None
        if self._plots and status != "running" and job.result is not None:
            done = self._plots.result.first + self._plots.result.steps
            earlier = self._earlier if with_earlier else None
            plots = self._plots.described(probes, span, pixels, earlier) | {"stamp": job.stamp}
        return {
            "stamp": job.stamp,
            "status": status,
            "isPaced": bool(job.speed),
            "done": done,
            "total": job.total,
            "seconds": job.seconds,
            "error": str(error) if error else "The run failed." * (status == "failed"),
            "culprit": error.block if isinstance(error, RunError) else None,
            "missing": self._missing(probes) if job.stamp == stamp else [],
            "plots": plots,
        }

    def _take_result(self) -> None:
        result = self.job.result if self.job else None
        if result is not None and not (self._plots and self._plots.result is result):
            self._plots = Plots(result)

    def _missing(self, probes: list[str]) -> list[str]:
        """List the signals to show that the last run neither has nor was asked for."""
        if self.job is None or (result := self.job.result) is None:
            return []
        return [probe for probe in probes if probe not in result and probe not in self.job.probes]
