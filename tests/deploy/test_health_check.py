"""The image's health check, beside a server in a network of their own."""

import subprocess
import sys

import pytest

from tests.processes import FITSERVE, ROOT

pytestmark = pytest.mark.deploy

# The kernel lists ports in an order of its own, so gRPC takes each of the two in turn.
WITHOUT_IPV6 = """
ip link set lo up && ip -6 address flush dev lo
for ports in "8080 --grpc-port 8081" "8081 --grpc-port 8080"; do
  "$1" serve --examples --host "$4" --port $ports &
  trap "kill $!" EXIT
  curl -fs --noproxy '*' --retry 60 --retry-delay 1 --retry-connrefused 127.0.0.1:${ports%% *}/ready
  "$2" -I -S "$3"
  kill $! && wait $!
  trap - EXIT
done
"""


@pytest.mark.parametrize("host", ["0.0.0.0", "::"])
def test_it_passes_with_grpc_on_and_no_ipv6_loopback(host):
    arguments = [FITSERVE, sys.executable, ROOT / "deploy/healthcheck.py", host]
    command = ["unshare", "--map-root-user", "--net", "sh", "-ec", WITHOUT_IPV6, "sh", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert (done.returncode, done.stdout.count("ready")) == (0, 2), done.stderr
