"""The listening sockets, and how many connections the process can hold."""

import ipaddress
import logging
import socket
import sys
from contextlib import suppress
from functools import cache

from fitserve.errors import FitserveError
from fitserve.settings import Settings

if sys.platform != "win32":
    import resource

_MOST_FILES = 65_536
_SPARE_FILES = 128
_UNSENT_BYTES = 128 * 1024

log = logging.getLogger("fitserve")


def listen(settings: Settings, workers: int) -> list[socket.socket]:
    host = settings.host
    listeners = [_listener(host, settings.port, "--port")]
    if settings.metrics_port is not None:
        listeners.append(_listener(host, settings.metrics_port, "--metrics-port"))
    if settings.grpc_port is not None:
        # Each worker opens it for itself, and would as gladly share it with another server.
        _listener(host, settings.grpc_port, "--grpc-port").close()
        log.info("Listening for gRPC on %s.", authority(host, settings.grpc_port))
    address, port = listeners[0].getsockname()[:2]
    url = f"http://{authority(host, port)}"
    log.info(
        "Listening on %s with %d worker(s). Open it in a browser to try a model.", url, workers
    )
    if not settings.api_keys and not ipaddress.ip_address(address).is_loopback:
        log.warning("Anyone who can reach this port can use the models. Set FITSERVE_API_KEYS.")
    return listeners


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def raise_file_limit() -> None:
    """Each connection is a file, and many systems start a process with room for 1,024."""
    if sys.platform != "win32":
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            if _finite(soft) < _finite(hard):
                resource.setrlimit(resource.RLIMIT_NOFILE, (_finite(hard), hard))


@cache
def most_connections() -> int:
    if sys.platform == "win32":
        return _MOST_FILES
    files = _finite(resource.getrlimit(resource.RLIMIT_NOFILE)[0])
    return max(files - _SPARE_FILES, files // 2)


@cache
def warn_of_crowding() -> None:
    """Once for each process."""
    log.warning(
        "Over %d connections are open, so the longest idle are being closed. To hold more, raise "
        "the hard limit on open files (ulimit -Hn).",
        most_connections(),
    )


def _finite(limit: int) -> int:
    return limit if 0 <= limit < _MOST_FILES else _MOST_FILES


def _listener(host: str, port: int, option: str) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port),
            family=socket.AF_INET6 if ":" in host else socket.AF_INET,
            backlog=2048,
            dualstack_ipv6=host == "::" and socket.has_dualstack_ipv6(),
        )
    except OSError as error:
        cause = getattr(error.__context__, "strerror", error.strerror)  # The system's own words.
        raise FitserveError(
            f"Cannot listen on {host}:{port}: {cause}. Try another {option} or --host."
        ) from None
    # Otherwise the kernel takes megabytes of an answer, and a slow reader seems to have stopped.
    with suppress(AttributeError, OSError):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _UNSENT_BYTES)
    return listener
