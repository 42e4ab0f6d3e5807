"""The web application: the page's files, and one address for each thing that the page asks."""

import json
import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError, validate_call
from pydantic.alias_generators import to_snake
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from blockident.blocks.sources import LOG_READER
from blockident.editor import outputs
from blockident.editor.document import Conflict
from blockident.editor.folder import remembered_log
from blockident.editor.guard import Guard
from blockident.editor.session import Session
from blockident.errors import BlockidentError, shown

STATIC = Path(__file__).with_name("static")
PATIENCE = 0.15  # seconds that a request for the plots waits for a run to end
REQUESTS: list[Callable[..., Any]] = [
    *(Session.start, Session.files, Session.open, Session.save, Session.reload, Session.refresh),
    *(Session.view, Session.edit, Session.undo, Session.redo, Session.copy),
    *(Session.run, Session.stop, Session.plots),
]
UNEXPECTED = "blockident met a fault of its own, which it has printed. Your diagram is safe."

BODY = TypeAdapter(dict[str, Any])
checked = validate_call(config=ConfigDict(allow_inf_nan=False))


def application(session: Session, port: int, token: str) -> Guard:
    lock = threading.Lock()
    locked = {own.__name__: checked(getattr(session, own.__name__)) for own in REQUESTS}
    # These may take long, and only read what they are given, so editing goes on meanwhile.
    unlocked: dict[str, tuple[Callable[[], Any], Callable[..., Any]]] = {
        "findings": (session.last_result, outputs.findings),
        "report": (session.last_result, outputs.as_report),
        "data": (session.last_result, outputs.as_table),
        "c": (session.diagram, lambda diagram: outputs.as_c_project(diagram, float32=False)),
        "c32": (session.diagram, lambda diagram: outputs.as_c_project(diagram, float32=True)),
    }

    def answer(name: str, body: bytes) -> Any:
        LOG_READER.set(remembered_log)
        given = {to_snake(key): value for key, value in BODY.validate_json(body or b"{}").items()}
        if name == "plots" and (job := session.runner.job) and not job.speed:
            job.ended.wait(PATIENCE)
        with lock:
            if name in locked:
                return locked[name](**given)
            subject = unlocked[name][0]()
        return unlocked[name][1](subject)

    async def api(request: Request) -> Response:
        if (name := request.path_params["name"]) not in locked | unlocked:
            return _json({"error": f"There is no request {shown(name)}."}, 404)
        try:
            found = await run_in_threadpool(answer, name, await request.body())
        except BlockidentError as error:
            return _json({"error": str(error)}, 409 if isinstance(error, Conflict) else 400)
        except OSError as error:
            return _json({"error": f"{shown(error.filename)}: {error.strerror}."}, 400)
        except (ValidationError, RecursionError) as error:
            return _json({"error": f"The request cannot be read: {shown(str(error))}"}, 400)
        except Exception:
            logging.getLogger(__name__).exception("The request %s failed.", name)
            return _json({"error": UNEXPECTED}, 500)
        return (
            Response(found, media_type="application/octet-stream")
            if isinstance(found, bytes)
            else _json(found)
        )

    files = {f"/{path.relative_to(STATIC).as_posix()}": path for path in STATIC.rglob("*.*")}
    files |= {"/": STATIC / "index.html"}

    async def page(request: Request) -> Response:
        return FileResponse(files[request.url.path])

    routes = [Route("/api/{name}", api, methods=["POST"]), *(Route(path, page) for path in files)]
    return Guard(Starlette(routes=routes), port, token, files)


def _json(values: Any, status: int = 200) -> Response:
    return Response(json.dumps(values), status, media_type="application/json")
