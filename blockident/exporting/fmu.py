"""A co-simulation FMU of the standard FMI 2.0, around the exported C."""

import importlib.util
import io
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import uuid
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from blockident.data.time.sample_time import tick_length
from blockident.errors import printable, refuse
from blockident.exporting.c_model import CModel, Port
from blockident.exporting.texts import render

# The folder and the suffix of a binary, by the standard's names.
PLATFORMS = {"linux": ("linux", ".so"), "darwin": ("darwin", ".dylib"), "win32": ("win", ".dll")}
FLAGS = ["-std=c99", "-O2", "-ffp-contract=off", "-shared", "-fPIC", "-fvisibility=hidden"]
NO_HEADERS = "an FMU's binary needs FMPy, for the standard's headers. Run: pip install fmpy"


def compiler() -> list[str]:
    return shlex.split(os.environ.get("CC", "")) or ["cc"]


def can_compile() -> bool:
    return sys.platform in PLATFORMS and shutil.which(compiler()[0]) is not None


def fmu_of(model: CModel, sources: dict[str, str]) -> bytes:
    """Pack the model's two files as an FMU, with a binary if there is a compiler."""
    name = model.name
    guid = uuid.uuid5(uuid.NAMESPACE_OID, "".join(sources.values()))
    facts = {"model": model, "guid": f"{{{guid}}}", "dt": tick_length(model.plan.dt)}
    sources = sources | {f"{name}_fmu.c": render("fmu.c", **facts)}
    files = {f"sources/{file}": text.encode() for file, text in sources.items()}
    variables = {"input": [*_variables(model.inputs)], "output": [*_variables(model.outputs)]}
    files["modelDescription.xml"] = render("modelDescription.xml", **facts, **variables).encode()
    if can_compile():
        system, suffix = PLATFORMS[sys.platform]
        bits = 64 if sys.maxsize > 2**32 else 32
        files[f"binaries/{system}{bits}/{name}{suffix}"] = _binary(compiler(), sources)
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for file, content in files.items():
            archive.writestr(file, content)
    return packed.getvalue()


def _variables(ports: list[Port]) -> Iterator[tuple[str, str]]:
    """Yield a name and a description for each channel. Channels count from 1, as in Modelica."""
    for port in ports:
        name, labels = " ".join(printable(port.name).split()), port.signal.labels
        for channel, index in enumerate(np.ndindex(port.signal.shape)):
            place = f"[{','.join(str(i + 1) for i in index)}]" if index else ""
            yield name + place, " ".join(printable(labels[channel]).split()) if labels else ""


def _binary(command: list[str], sources: dict[str, str]) -> bytes:
    if not (fmpy := importlib.util.find_spec("fmpy")) or not fmpy.origin:
        raise refuse("", NO_HEADERS)
    with tempfile.TemporaryDirectory() as folder:
        for file, text in sources.items():
            Path(folder, file).write_text(text, encoding="utf-8")
        headers, files = (
            Path(fmpy.origin).with_name("c-code"),
            [f for f in sources if f.endswith(".c")],
        )
        line = [*command, *FLAGS, f"-I{headers}", *files, "-o", "binary.out", "-lm"]
        # A cross-compiler builds it without complaint, so it is also loaded once.
        load = [sys.executable, "-I", "-c", "import ctypes; ctypes.CDLL('./binary.out')"]
        for step, problem in (
            (line, "could not build the FMU"),
            (load, "builds for another machine"),
        ):
            done = subprocess.run(
                step, cwd=folder, capture_output=True, text=True, errors="replace"
            )
            if done.returncode:
                said = " ".join(done.stderr.splitlines()[-2:])
                raise refuse(command[0], f"{problem}. Name another compiler in CC. {said}".strip())
        return Path(folder, "binary.out").read_bytes()
