"""Installs the peers (the libraries that orch is compared with) from conda-forge, and runs a
function in a process that can load them."""

import os
import pickle
import platform
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from benchmarks.commands import note, run
from benchmarks.isas import IsaSetting
from orchestrator.errors import OrchError

ROOT = Path(__file__).parent.parent
CACHE = ROOT / ".bench"
PEERS = {"libxsmm": "2", "openblas": "0.3.34", "libblasfeo": "0.1", "eigen": "5"}
_PACKAGES = {**PEERS, "onnxruntime-cpp": "1.24.*=*cpu*", "sysroot_linux-64": "2.39"}
_LIBXSMM_GLIBC = (2, 38)

Result = TypeVar("Result")


def prefix() -> Path:
    """The conda environment with the peers. Installs it on first use."""
    if named := os.environ.get("ORCH_BENCH_PREFIX"):
        if missing := _missing(Path(named)):
            raise OrchError(f"ORCH_BENCH_PREFIX={named} lacks {', '.join(missing)}")
        return Path(named).absolute()
    own = CACHE / "peers"
    if _missing(own):
        packages = [f"{name}={version}" for name, version in _PACKAGES.items()]
        if not shutil.which("micromamba"):
            raise OrchError(
                "the peers come from conda-forge through micromamba, which is not on PATH. Install "
                f"it, or set ORCH_BENCH_PREFIX to a conda environment with {' '.join(packages)}"
            )
        note(f"installing the peers in {own}")
        channel = ("--override-channels", "--channel", "conda-forge")
        run("micromamba", "create", "--yes", "--prefix", own, *channel, *packages)
    return own


def versions(prefix: Path) -> dict[str, str]:
    records = (path.stem.rsplit("-", 2) for path in sorted(prefix.glob("conda-meta/*.json")))
    return {name: version for name, version, _ in records if name in _PACKAGES}


def _missing(prefix: Path) -> list[str]:
    return sorted(_PACKAGES.keys() - versions(prefix).keys())


def call_with_peers(isa: IsaSetting, function: Callable[[], Result]) -> Result:
    """Calls a picklable function in a new process, since peers choose their code as they load."""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", **isa.environment}
    with TemporaryDirectory() as folder:
        exchange = Path(folder, "exchange")
        exchange.write_bytes(pickle.dumps(function))
        command = [*_loader(), sys.executable, "-m", __name__, str(exchange)]
        if status := subprocess.run(command, env=environment, cwd=ROOT).returncode:
            raise OrchError(f"the {isa.title} timing process ended with status {status}")
        result: Result = pickle.loads(exchange.read_bytes())
    return result


def _loader() -> list[str]:
    """A command prefix that loads conda-forge's glibc, if the system's is too old for LIBXSMM."""
    if tuple(map(int, platform.libc_ver()[1].split("."))) >= _LIBXSMM_GLIBC:
        return []
    glibc = prefix() / "x86_64-conda-linux-gnu/sysroot/lib64"
    system = [sysconfig.get_config_var("LIBDIR"), "/usr/lib/x86_64-linux-gnu", "/usr/lib64"]
    search = ":".join(map(str, [glibc, prefix() / "lib", *system]))
    return [str(glibc / "ld-linux-x86-64.so.2"), "--library-path", search]


if __name__ == "__main__":
    exchange = Path(sys.argv[1])
    try:
        exchange.write_bytes(pickle.dumps(pickle.loads(exchange.read_bytes())()))
    except OrchError as error:
        sys.exit(f"error: {error}")
