"""Starting the editor."""

import secrets
import socket
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import uvicorn
from pydantic import Field

from blockident.data.files import PathLike, as_path, confined
from blockident.diagrams.diagram import Diagram
from blockident.diagrams.file import as_text, to_document
from blockident.editor.document import Document, check_outline
from blockident.editor.drafts import drafts_in
from blockident.editor.folder import unused_path
from blockident.editor.server import STATIC, application
from blockident.editor.session import Session
from blockident.errors import InputError, refuse
from blockident.settings import Settings

NO_PAGE = (
    "the editor's page was not built when blockident was installed, as that takes the npm "
    "registry. Where that can be reached, install blockident again with pip's --force-reinstall "
    "and --no-cache-dir, or run make edit in a checkout. All else works without it."
)


class EditOptions(Settings):
    port: int = Field(ge=0, le=65535)
    browser: bool
    overwrite: bool


def edit(
    diagram: Diagram | PathLike | None = None,
    *,
    port: int = 0,
    browser: bool = True,
    folder: PathLike | None = None,
    overwrite: bool = False,
) -> Diagram | None:
    """Open the editor in the browser, and serve it until Ctrl-C is pressed.

    It returns the diagram as it then stands, or None if that is unfinished or there is none.

    diagram: a Diagram, which is left as it is, or a diagram file, which need not exist yet. With
        neither, the editor offers the examples and an empty diagram.
    port: the port on 127.0.0.1. By default it is any that is free.
    browser: whether to open the page. Its address is printed in any case.
    folder: the folder that the editor keeps to. By default it is that of the diagram.
    overwrite: whether the diagram's ToFile blocks may replace files that are already there.

    Example:
        >>> edited = bi.edit("plant.json")  # doctest: +SKIP
        >>> bi.edit(port=99_999)
        Traceback (most recent call last):
        blockident.errors.InputError: port: must be less than or equal to 65535; got 99999.
    """
    options = EditOptions(port=port, browser=browser, overwrite=overwrite)
    if not (STATIC / "index.html").is_file():
        raise refuse("edit", NO_PAGE)
    session = new_session(diagram, folder, options.overwrite)
    with suppress(KeyboardInterrupt), serving(session, options.port) as address:
        print(f"The editor is at {address}\nPress Ctrl-C to stop it.", flush=True)
        if options.browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        while True:
            threading.Event().wait(1)  # on Windows, an endless wait would not see Ctrl-C
    with suppress(InputError):
        return session.diagram()
    return None


def new_session(
    diagram: Diagram | PathLike | None, folder: PathLike | None = None, overwrite: bool = False
) -> Session:
    path: Path | None
    if isinstance(diagram, Diagram):
        home, path = diagram.folder, None
    else:
        path = confined(as_path("." if diagram is None else diagram), None)
        home, path = (path, None) if path.is_dir() else (path.parent, path)
    if not (root := confined(as_path(home if folder is None else folder), None)).is_dir():
        raise refuse(str(root), "there is no such folder. Create it first.")
    session = Session(root, overwrite)
    if isinstance(diagram, Diagram):
        name = diagram.file.name if diagram.file else "untitled.json"
        path = unused_path(confined(home, root), name, drafts_in(root))
        check_outline(values := to_document(diagram, path.parent))
        session.take(Document(path, as_text(values)))
    elif path:
        path = confined(path, root)
        try:
            session.take(Document(path))
        except InputError as error:
            session.notice = str(error)
    return session


@contextmanager
def serving(session: Session, port: int = 0) -> Iterator[str]:
    """Serve a session in the background, and give its address with the token."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise refuse("port", f"{port} cannot be used: {error.strerror}. Choose another.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    port, token = listener.getsockname()[1], secrets.token_urlsafe(24)
    config = uvicorn.Config(
        application(session, port, token),
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{port}/#token={token}"
    finally:
        server.should_exit = True
        session.stop()
        thread.join(3)
        listener.close()
