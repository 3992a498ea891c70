"""The manifests, applied to a real API server that enforces the restricted security profile."""

import ipaddress

import psutil
import pytest
import yaml

from tests.deploy.cluster import start_cluster
from tests.deploy.programs import DEPLOY, documented
from tests.grpc_calls import Caller
from tests.processes import ROOT, Server, eventually, free_port

pytestmark = pytest.mark.deploy

MANIFESTS = DEPLOY / "kubernetes"


@pytest.fixture(scope="module")
def cluster(program, tmp_path_factory):
    with start_cluster(program, tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.kubectl("apply", "-f", MANIFESTS / "base" / "namespace.yaml")
        # In a whole cluster a controller makes this.
        cluster.kubectl("create", "-n", "fitserve", "serviceaccount", "default")
        yield cluster


def apply(cluster, folder):
    """Apply a kustomization, with warnings as errors, and return its pod template."""
    cluster.kubectl("apply", "-k", MANIFESTS / folder, "--validate=strict", "--warnings-as-errors")
    return cluster.get("deployment")["spec"]["template"]


def create_pod(cluster, spec):
    """The profile only warns about a Deployment. It is enforced on the pods."""
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "try-"}, "spec": spec}
    return cluster.kubectl("create", "-n", "fitserve", "-f", "-", document=pod, check=False)


@pytest.mark.parametrize("folder", ["base", "bucket", "mounted-models"])
def test_the_restricted_profile_admits_the_pod(cluster, folder):
    created = create_pod(cluster, apply(cluster, folder)["spec"])
    assert (created.returncode, created.stderr) == (0, "")


@pytest.mark.parametrize(
    "change",
    [{"privileged": True, "allowPrivilegeEscalation": True}, {"runAsUser": 0}],
    ids=["privileged", "root"],
)
def test_the_same_pod_with_more_rights_is_refused(cluster, change):
    spec = apply(cluster, "base")["spec"]
    spec["containers"][0]["securityContext"] |= change
    refused = create_pod(cluster, spec)
    assert refused.returncode == 1
    assert 'forbidden: violates PodSecurity "restricted' in refused.stderr


def test_the_service_budget_and_autoscaler_find_the_pods(cluster):
    template = apply(cluster, "base")
    labels, (container,) = template["metadata"]["labels"], template["spec"]["containers"]
    service = cluster.get("service")["spec"]
    assert service["selector"] == labels
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert [ports[port["targetPort"]] for port in service["ports"]] == [8080, 8081]
    assert {"name": "FITSERVE_GRPC_PORT", "value": "8081"} in container["env"]
    assert cluster.get("poddisruptionbudget")["spec"]["selector"] == {"matchLabels": labels}
    target = cluster.get("horizontalpodautoscaler")["spec"]["scaleTargetRef"]
    assert cluster.get(target["kind"])["metadata"]["name"] == target["name"]
    assert "cpu" in container["resources"]["requests"]  # What the autoscaler takes its share of.


def test_the_documented_secret_is_the_one_that_holds_the_keys(cluster):
    (line,) = (x for x in documented("sh", "api-keys").splitlines() if "api-keys" in x)
    cluster.kubectl(*line.split()[1:])
    (container,) = apply(cluster, "base")["spec"]["containers"]
    (keys,) = (each for each in container["env"] if each["name"] == "FITSERVE_API_KEYS")
    source = keys["valueFrom"]["secretKeyRef"]
    assert (source["name"], source["optional"]) == ("fitserve", True)
    assert source["key"] in cluster.get("secret")["data"]


def test_the_overlay_mounts_the_claim_read_only_over_the_examples(cluster):
    spec = apply(cluster, "mounted-models")["spec"]
    mounts = {mount["mountPath"]: mount for mount in spec["containers"][0]["volumeMounts"]}
    volumes = {volume["name"]: volume for volume in spec["volumes"]}
    assert set(mounts) == {"/models", "/tmp"}
    assert mounts["/models"]["readOnly"]
    assert "persistentVolumeClaim" in volumes[mounts["/models"]["name"]]


def test_the_bucket_overlay_shares_no_volume_and_takes_the_documented_secret(cluster):
    spec = apply(cluster, "bucket")["spec"]
    (container,) = spec["containers"]
    assert all("emptyDir" in volume for volume in spec["volumes"])
    env = {each["name"]: each.get("value") for each in container["env"]}
    assert (env["FITSERVE_MODELS"][:5], env["FITSERVE_GRPC_PORT"]) == ("s3://", "8081")
    (source,) = container["envFrom"]
    assert f"generic {source['secretRef']['name']} " in documented("sh", "kubernetes/bucket")


def test_a_server_with_the_pods_settings_passes_its_probes_and_drains(cluster):
    template = apply(cluster, "base")
    spec, annotations = template["spec"], template["metadata"]["annotations"]
    (container,) = spec["containers"]
    env = {each["name"]: each.get("value", "sesame") for each in container["env"]}
    assert env["FITSERVE_METRICS_PORT"] == annotations["prometheus.io/port"]
    env["FITSERVE_METRICS_PORT"] = scraped = free_port()
    env["FITSERVE_GRPC_PORT"] = free_port()
    assert spec["enableServiceLinks"] is False
    assert int(env["FITSERVE_DRAIN_DELAY"]) < spec["terminationGracePeriodSeconds"]
    with Server(env=env, cwd=ROOT) as server, Caller(env["FITSERVE_GRPC_PORT"]) as call:

        def probe(kind):
            path = container[f"{kind}Probe"]["httpGet"]["path"]
            return server.http.get(path, headers={"Connection": "close"}).status_code

        assert [probe(kind) for kind in ("startup", "readiness", "liveness")] == [200] * 3
        assert server.http.get(f"http://127.0.0.1:{scraped}/metrics").status_code == 200
        assert call("ServerReady").ready
        server.process.terminate()
        eventually(lambda: probe("readiness") == 503)
        assert probe("liveness") == 200
        assert server.http.get("/models", headers={"X-API-Key": "sesame"}).status_code == 200
        server.process.kill()


def test_the_kserve_runtimes_container_is_admitted_and_its_arguments_work(cluster):
    runtime = yaml.safe_load((DEPLOY / "kserve" / "servingruntime.yaml").read_text())["spec"]
    created = create_pod(cluster, {"containers": runtime["containers"]})
    assert (created.returncode, created.stderr) == (0, "")
    service = yaml.safe_load(documented("yaml", "InferenceService"))["spec"]["predictor"]["model"]
    assert service["modelFormat"]["name"] == runtime["supportedModelFormats"][0]["name"]
    (container,) = runtime["containers"]
    command, *arguments = container["args"]
    assert command == "serve"
    # The last of a repeated option counts, so the folder and the port are this test's.
    with Server(*arguments, "--models", ROOT / "models") as server:
        assert server.http.get(container["readinessProbe"]["httpGet"]["path"]).status_code == 200
        for path in ("/v1/models/iris", "/v2/models/iris/ready"):
            assert server.http.get(path).status_code == 200
        server.process.kill()


def test_the_kserve_runtime_for_grpc_is_admitted_and_routes_to_the_port_it_opens(cluster):
    runtime = yaml.safe_load((DEPLOY / "kserve" / "servingruntime-grpc.yaml").read_text())["spec"]
    created = create_pod(cluster, {"containers": runtime["containers"]})
    assert (created.returncode, created.stderr) == (0, "")
    (container,) = runtime["containers"]
    (routed,) = (port["containerPort"] for port in container["ports"])
    assert f"--grpc-port={routed}" in container["args"]
    assert container["readinessProbe"]["tcpSocket"]["port"] == routed
    own = ["--models", ROOT / "models", "--grpc-port", port := free_port()]
    with Server(*container["args"][1:], *own) as server, Caller(port) as call:
        assert call("ModelReady", name="iris").ready
        server.process.kill()


def test_the_cluster_listens_and_speaks_only_on_loopback(cluster):
    sockets = [s for pid in cluster.process_ids for s in psutil.Process(pid).net_connections()]
    addresses = {address.ip for s in sockets for address in (s.laddr, s.raddr) if address}
    assert addresses
    assert all(ipaddress.ip_address(address).is_loopback for address in addresses)
