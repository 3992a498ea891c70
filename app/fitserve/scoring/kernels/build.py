"""Compiles the kernels into one shared library beside their source. An install does this.

`python app/fitserve/scoring/kernels/build.py` does it in a checkout. This file imports only the
standard library, since it runs before fitserve's dependencies are there.
"""

import os
import platform
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path

FOLDER = Path(__file__).parent
SOURCES = sorted(FOLDER.glob("*.c"))
# Named after its source, so that a library from before a change is never loaded.
_CHECKSUM = zlib.crc32(b"".join(map(Path.read_bytes, sorted(FOLDER.glob("*.[ch]")))))
LIBRARY = FOLDER / f"kernels-{_CHECKSUM:08x}.so"

# A fused multiply-add would round differently from one processor to the next.
FLAGS = ("-std=c11", "-O3", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math")
ZIG = "ziglang>=0.17,<0.18"


def system_compiler() -> list[str] | None:
    """`$CC` or `cc`, if it is there and has the C library's headers."""
    command = os.environ.get("CC", "cc").split()
    try:
        subprocess.run([*command, "-fsyntax-only", *SOURCES], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return command


def zig_compiler() -> list[str]:
    """The compiler from PyPI. A named target has Zig's own headers, and runs on any such CPU."""
    machine = platform.machine().lower()
    machine = {"amd64": "x86_64", "arm64": "aarch64"}.get(machine, machine)
    linux = "linux-gnu.2.17" if platform.libc_ver()[0] == "glibc" else "linux-musl"
    system = {"darwin": "macos", "win32": "windows-gnu"}.get(sys.platform, linux)
    return [sys.executable, "-m", "ziglang", "cc", "-s", "-target", f"{machine}-{system}"]


def build(compiler: Sequence[str] | None = None) -> None:
    """Write `LIBRARY`, and remove the libraries of other sources."""
    compiler = compiler or system_compiler() or zig_compiler()
    with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
        built = Path(scratch, LIBRARY.name)
        command = [*compiler, *FLAGS, "-shared", "-fPIC", *map(str, SOURCES), "-lm"]
        caches = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), scratch)
        subprocess.run([*command, "-o", built], check=True, env=os.environ | caches)
        built.replace(LIBRARY)
    for other in set(FOLDER.glob("kernels-*.so")) - {LIBRARY}:
        other.unlink()


if __name__ == "__main__" and not LIBRARY.exists():
    build()
