"""Building and running exported C, on this machine and on an emulated Cortex-M4."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import blockident as bi
from tests.support import plant_output

STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
SANITIZED = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
CORTEX_M4 = ["-mcpu=cortex-m4", "-mthumb", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard"]
BOARD = Path(__file__).parent / "cortex_m4"


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"{' and '.join(missing)} is not installed")


needs_cc = needs("cc")
needs_arm = needs("arm-none-eabi-gcc", "qemu-system-arm")


def output_of(*command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_c(exported, main=None, flags=SANITIZED):
    """What an export's test program prints, or else a `main` of our own, given as text."""
    name, folder = exported.name, exported.files[0].parent
    if main:
        (folder / "main.c").write_text(f'#include <stdio.h>\n#include "{name}.h"\n{main}\n')
    sources = [f"{name}.c", "main.c" if main else f"{name}_test.c"]
    output_of("cc", *STRICT, *flags, *sources, "-lm", "-o", "program", folder=folder)
    # The leak checker needs ptrace, which many containers forbid, and nothing here allocates.
    return output_of("env", "ASAN_OPTIONS=detect_leaks=0", "./program", folder=folder)


def run_on_cortex_m4(exported, main=None):
    """The same on ARM's MPS2 board in QEMU, where each instruction takes 64 ns."""
    name, folder = exported.name, exported.files[0].parent
    sources = [f"{name}.c", main or f"{name}_test.c", BOARD / "start.c"]
    linking = ["--specs=rdimon.specs", "-Wl,--section-start=.vectors=0", "-lm", "-o", "program.elf"]
    output_of(
        "arm-none-eabi-gcc", *STRICT, *CORTEX_M4, "-O2", "-I.", *sources, *linking, folder=folder
    )
    board = ["-M", "mps2-an386", "-display", "none", "-nic", "none", "-icount", "shift=6"]
    return output_of(
        "qemu-system-arm", *board, "-semihosting", "-kernel", "program.elf", folder=folder
    )


def with_ports(diagram, inputs):
    """A copy with an Outport on every output, and Inports that play what its Feeds give."""
    ported = diagram.copy()
    played = bi.simulate(diagram, inputs=inputs)
    inputs = dict(inputs)
    for name, feed in diagram.blocks_of(bi.Feed).items():
        if not feed.generator():
            ported.replace(name, bi.Inport())
            inputs[name] = played.values_at(name, range(played.steps))
    outputs = [f"{name}.{port}" for name, block in diagram.blocks.items() for port in block.outputs]
    for number, output in enumerate(outputs):
        ported.add(f"out {number}", bi.Outport(), u=output)
    return ported, inputs


def assert_identical(said):
    """The test program found every value to be the engine's own."""
    assert re.fullmatch(r"PASSED: \d+ samples; (\d+) of \1 values are identical\n", said), said


def estimator_diagram(block, output="parameters"):
    d = bi.Diagram(dt=0.01)
    d.add("est", block, u=d.add("u", bi.Inport()), y=d.add("y", bi.Inport()))
    d.add("theta", bi.Outport(), u=f"est.{output}")
    return d


def rest_and_gap():
    """An experiment that rests for 40 memories of an estimator, and then loses 50 samples."""
    random = np.random.default_rng(0)
    u = random.choice([-1.0, 1.0], 6000)
    u[1000:5000] = 1
    y = plant_output(u, 0.1 * random.normal(size=len(u)))
    y[5500:5550] = np.nan
    return {"u": u, "y": y}
