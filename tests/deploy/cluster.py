"""A real Kubernetes API server on etcd, on loopback alone, with no node and no controller."""

import json
import secrets
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from tests.deploy.programs import run, running
from tests.processes import free_port


@dataclass(frozen=True)
class Cluster:
    command: tuple[str, ...]
    environment: dict[str, str]
    process_ids: list[int]

    def kubectl(self, *arguments, document=None, check=True):
        text = None if document is None else json.dumps(document)
        return run(*self.command, *arguments, input=text, env=self.environment, check=check)

    def get(self, kind):
        """The object of this kind that is named fitserve."""
        return json.loads(self.kubectl("get", "-n", "fitserve", kind, "fitserve", "-ojson").stdout)


@contextmanager
def start_cluster(program, folder):
    store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port, token, key = free_port(), secrets.token_hex(), folder / "accounts.key"
    (folder / "tokens.csv").write_text(f"{token},tester,1,system:masters\n")
    (folder / "kubeconfig").touch()
    run("openssl", "genrsa", "-out", key, 2048)
    # Nothing is inherited, so that no cluster, proxy or cloud of the developer's can be reached.
    alone = {"HOME": str(folder), "KUBECONFIG": str(folder / "kubeconfig")}
    etcd = (
        program("etcd"),
        f"--data-dir={folder}/etcd",
        f"--listen-client-urls={store}",
        f"--advertise-client-urls={store}",
        f"--listen-peer-urls={peer}",
        f"--initial-advertise-peer-urls={peer}",
        f"--initial-cluster=default={peer}",
    )
    api_server = (
        program("kube-apiserver"),
        f"--etcd-servers={store}",
        f"--secure-port={port}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--external-hostname=127.0.0.1",
        "--endpoint-reconciler-type=none",  # It would refuse to advertise loopback.
        "--service-cluster-ip-range=192.0.2.0/24",  # Only handed out, never dialled.
        f"--cert-dir={folder}",
        f"--token-auth-file={folder}/tokens.csv",
        "--authorization-mode=RBAC",
        "--allow-privileged=true",  # As clusters do, so that only the profile refuses one.
        f"--service-account-issuer=https://127.0.0.1:{port}",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
    )
    kubectl = (
        program("kubectl"),
        f"--server=https://127.0.0.1:{port}",
        f"--certificate-authority={folder}/apiserver.crt",
        f"--token={token}",
    )
    cluster = Cluster(kubectl, alone, [])

    def is_ready():
        return cluster.kubectl("get", "--raw", "/readyz", check=False).stdout == "ok"

    with ExitStack() as stack:
        for command, until in [(etcd, (folder / "etcd").exists), (api_server, is_ready)]:
            process = stack.enter_context(running(*command, until=until, env=alone))
            cluster.process_ids.append(process.pid)
        yield cluster
