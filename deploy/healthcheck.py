"""The image's health check: exits with 0 if the container's server answers GET /health.

A flag, or any of several variables, may have chosen the address, so it is read from the kernel.
Nothing of fitserve is imported, which keeps a check to a few hundredths of a second.
"""

import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

LISTENING = "0A"
TABLES = {"tcp": socket.AF_INET, "tcp6": socket.AF_INET6}
# The server's "::" takes IPv4 too, and a container may have no "::1".
LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "127.0.0.1"}


def server_files() -> set[str]:
    """What `fitserve serve` has open. The network may be shared with other programs."""
    files = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if b"fitserve\0serve\0" in (process / "cmdline").read_bytes():
                for descriptor in (process / "fd").iterdir():
                    with suppress(FileNotFoundError):  # A connection that has just closed.
                        files.add(str(descriptor.readlink()))
    return files


def server_addresses() -> Iterator[tuple[str, int]]:
    files = server_files()
    for table, family in TABLES.items():
        with suppress(FileNotFoundError), Path("/proc/net", table).open() as lines:
            for fields in map(str.split, lines):
                if fields[3] == LISTENING and f"socket:[{fields[9]}]" in files:
                    address, port = fields[1].split(":")
                    # The kernel prints an address as 32-bit words in its own byte order.
                    words = struct.iter_unpack(">I", bytes.fromhex(address))
                    host = socket.inet_ntop(family, b"".join(struct.pack("=I", *w) for w in words))
                    yield LOOPBACK.get(host, host), int(port, 16)


def main() -> None:
    """One of the server's ports may be gRPC's, and the kernel lists them in any order."""
    faults = []
    for address in server_addresses():
        try:
            with socket.create_connection(address, timeout=4) as connection:
                connection.sendall(b"GET /health HTTP/1.0\r\n\r\n")
                status = connection.recv(64).partition(b"\r")[0]
        except OSError as error:
            faults.append(f"fitserve did not answer /health on port {address[1]}: {error}")
        else:
            if status.startswith(b"HTTP/1.1 200"):
                return
            faults.append(f"fitserve answered /health on port {address[1]} with {status!r}.")
    sys.exit("\n".join(faults) or "fitserve is not listening.")


if __name__ == "__main__":
    main()
