"""A real kube-apiserver and etcd on loopback, with a kubeconfig of their own and the stand-in kubelet.

`python -m tests.rig.cluster N` starts one with N nodes, and prints the kubeconfig's path.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import urllib3
import yaml

from tests.rig import roots, tools
from tests.rig.certificates import make_certificate, server_context
from tests.rig.kubelet import Image, Kubelet
from tests.rig.node_proc import container_id

INSTANCE_TYPE = "node.kubernetes.io/instance-type"
MERGE = "application/merge-patch+json"
AGENT_LABELS = {"app.kubernetes.io/name": "configcheck", "app.kubernetes.io/component": "agent"}
WORKLOAD_ENV = {"NCCL_PROTO": "Simple,LL128", "LD_LIBRARY_PATH": "/usr/local/nvidia/lib64"}
WORKLOAD_IMAGE = {
    "nccl": {"usr/local/nvidia/lib64/libnccl.so.2": "2.26.2"},
    "plugins": {"usr/local/nvidia/lib64/libnccl-net.so": ["ncclNetPlugin_v7"]},
}


def reference_to(owner):
    return {key: owner[key] for key in ("apiVersion", "kind")} | {
        key: owner["metadata"][key] for key in ("name", "uid")
    }


class Cluster:
    def __init__(self, folder, go_env=None):
        """`go_env` is the environment of the servers, kubectl and helm."""
        self.folder = folder
        self._go_env = go_env or {}
        self.port = tools.free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.certificate, self.key = make_certificate(folder)
        self.client_certificate = make_certificate(folder, "client", "CN=admin,O=system:masters")
        self.token = os.urandom(16).hex()
        self.kubeconfig = self.kubeconfig_for(self.token)
        self._http = urllib3.PoolManager(ca_certs=str(self.certificate), maxsize=32, retries=False)
        self._stack = ExitStack()
        self._namespaces = set()

    def __enter__(self):
        with ExitStack() as self._stack:
            client, peer = (f"http://127.0.0.1:{tools.free_port()}" for _ in range(2))
            self._etcd = client
            flags = {
                "data-dir": self.folder / "etcd",
                "listen-client-urls": client,
                "advertise-client-urls": client,
                "listen-peer-urls": peer,
                "initial-advertise-peer-urls": peer,
                "initial-cluster": f"default={peer}",
                "unsafe-no-fsync": "true",
            }
            self._start("etcd", flags)
            self.start_api_server()
            image = Image(roots.container_root(self.folder / "busybox"))
            self.kubelet = Kubelet(self, server_context(self.certificate, self.key), image)
            self._stack.callback(self.kubelet.stop)
            for name in ("default", "configcheck"):
                self.add_namespace(name)
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *error):
        self._stack.close()

    def _start(self, name, flags):
        command = [tools.kubernetes_program(name), *(f"--{flag}={value}" for flag, value in flags.items())]
        return self._stack.enter_context(tools.running(command, self.folder / f"{name}.log", env=self._go_env))

    def start_api_server(self):
        (self.folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        flags = {
            "etcd-servers": self._etcd,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": self.port,
            "tls-cert-file": self.certificate,
            "tls-private-key-file": self.key,
            "client-ca-file": self.client_certificate[0],
            "token-auth-file": self.folder / "tokens.csv",
            "authorization-mode": "RBAC",
            "allow-privileged": "true",
            "service-account-key-file": self.key,
            "service-account-signing-key-file": self.key,
            "service-account-issuer": self.url,
            "service-cluster-ip-range": "10.0.0.0/24",
            "endpoint-reconciler-type": "none",
            "kubelet-preferred-address-types": "InternalIP",
            "feature-gates": "TranslateStreamCloseWebsocketRequests=false",
            "disable-admission-plugins": "TaintNodesByCondition",  # No controller runs to lift that taint.
        }
        self.api_server = self._start("kube-apiserver", flags)

        def ready():
            with suppress(urllib3.exceptions.HTTPError):
                return self.request("GET", "/readyz").status == 200

        tools.wait_for(ready, 90)

    def kubeconfig_for(self, token, namespace="default", user=None, **cluster):
        cluster = {"server": self.url, "certificate-authority": str(self.certificate)} | cluster
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": user or {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}],
        }
        path = self.folder / f"kubeconfig-{os.urandom(4).hex()}"
        path.write_text(yaml.safe_dump(config))
        path.chmod(0o600)
        return path

    def request(self, method, path, body=None, content="application/json", token=None, **options):
        headers = {
            "Authorization": f"Bearer {token or self.token}",
            "Content-Type": MERGE if method == "PATCH" else content,
        }
        return self._http.request(method, self.url + path, body=body and json.dumps(body), headers=headers, **options)

    def api(self, method, path, body=None):
        answer = self.request(method, path, body)
        assert answer.status < 300, answer.data
        return answer.json()

    def stream(self, path):
        return self.request("GET", path, preload_content=False)

    def items(self, path):
        return self.api("GET", path)["items"]

    def node(self, name):
        return self.api("GET", f"/api/v1/nodes/{name}")

    def tool(self, name, *words, check=True, **options):
        """Runs kubectl or helm."""
        command = [tools.kubernetes_program(name), "--kubeconfig", self.kubeconfig, *words]
        env = self._go_env | {"HOME": str(self.folder)}
        result = subprocess.run(command, capture_output=True, text=True, env=env, **options)
        assert not check or result.returncode == 0, result.stderr
        return result

    def add_namespace(self, name, labels=None):
        if name not in self._namespaces:
            self._namespaces.add(name)
            self.request("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels or {}}})
            self.request("POST", f"/api/v1/namespaces/{name}/serviceaccounts", {"metadata": {"name": "default"}})

    def token_for(self, namespace, account, pod=None):
        """A token as the kubelet would mount it; one that is bound to a pod also names the pod's node."""
        spec = {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": pod}} if pod else {}
        return self.api("POST", f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token", {"spec": spec})[
            "status"
        ]["token"]

    def limited_user(self, *rules):
        """The kubeconfig of a user who has only these (verbs, resources) in the core API group."""
        name = f"user-{os.urandom(4).hex()}"
        self.api("POST", "/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": name}})
        rbac = "/apis/rbac.authorization.k8s.io/v1"
        grants = [
            {"apiGroups": [""], "verbs": verbs.split(), "resources": resources.split()} for verbs, resources in rules
        ]
        self.api("POST", f"{rbac}/clusterroles", {"metadata": {"name": name}, "rules": grants})
        subjects = [{"kind": "ServiceAccount", "name": name, "namespace": "default"}]
        binding = {"metadata": {"name": name}, "roleRef": {"kind": "ClusterRole", "name": name}, "subjects": subjects}
        self.api("POST", f"{rbac}/clusterrolebindings", binding)
        return self.kubeconfig_for(self.token_for("default", name))

    def set_root(self, name, **description):
        """Gives the node another root directory, as mending or breaking it would."""
        self.kubelet.node_roots[name] = roots.node_root(Path(tempfile.mkdtemp(dir=self.folder)), **description)
        return self.kubelet.node_roots[name]

    def add_node(self, name, labels=None, spec=None, status=None, root=None, annotations=None, **description):
        self.kubelet.node_roots[name] = root or self.set_root(name, **description)
        gpus = {"nvidia.com/gpu": "8", "pods": "110"}
        own_status = {
            "capacity": gpus,
            "allocatable": gpus,
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.kubelet.port}},
            "conditions": [{"type": "Ready", "status": "True"}],
            "nodeInfo": {
                "bootID": "boot-1",
                "kubeletVersion": "v1.34.3",
                "containerRuntimeVersion": "containerd://1.7.24",
            },
        }
        metadata = {"name": name, "labels": {INSTANCE_TYPE: "test-8g"} | (labels or {}), "annotations": annotations}
        return self.api(
            "POST", "/api/v1/nodes", {"metadata": metadata, "spec": spec or {}, "status": own_status | (status or {})}
        )

    def add_nodes(self, count, **options):
        names = [f"gpu-{number}" for number in range(1, count + 1)]
        root = self.set_root(names[0], **options.pop("description", {}))
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda name: self.add_node(name, root=root, **options), names))
        return names

    def image(self, env=None, started="", shell=True, **description):
        root = roots.container_root(Path(tempfile.mkdtemp(dir=self.folder)), shell, **WORKLOAD_IMAGE | description)
        return Image(root, WORKLOAD_ENV | (env or {}), started)

    def add_pod(self, namespace, name, spec, labels=None, owner=None, image_id=""):
        self.add_namespace(namespace)
        metadata = {"name": name, "labels": labels, "ownerReferences": owner and [reference_to(owner)]}
        pod = self.api("POST", f"/api/v1/namespaces/{namespace}/pods", {"metadata": metadata, "spec": spec})
        self.kubelet.pods[namespace, name] = pod
        self.set_pod_status(pod, "Running", {"running": {}}, {"imageID": image_id})
        return pod

    def set_pod_status(self, pod, phase, state, of_containers=None, **more):
        statuses = [
            {
                "name": container["name"],
                "image": container["image"],
                "imageID": "",
                "containerID": "containerd://"
                + container_id(pod["metadata"]["namespace"], pod["metadata"]["name"], container["name"]),
                "ready": True,
                "restartCount": 0,
                "state": state,
            }
            | (of_containers or {})
            for container in pod["spec"]["containers"]
        ]
        path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}/status"
        self.request("PATCH", path, {"status": {"phase": phase, "containerStatuses": statuses} | more})

    def add_workload(
        self,
        node,
        name,
        image=None,
        namespace="ml",
        containers=("main",),
        gpus=8,
        env=None,
        labels=None,
        image_name="trainer",
        **more,
    ):
        image = image or self.image()
        resources = {"limits": {"nvidia.com/gpu": str(gpus)}} if gpus else {}
        declared = [{"name": key, "value": value} for key, value in (env or {}).items()]
        specs = [
            {"name": container, "image": image_name, "resources": resources, "env": declared}
            for container in containers
        ]
        self.kubelet.images |= {(namespace, name, container): image for container in containers}
        return self.add_pod(namespace, name, {"nodeName": node, "containers": specs}, labels, **more)

    def add_host_pod(self, node, labels=AGENT_LABELS):
        container = {"name": "main", "image": "busybox", "volumeMounts": [{"name": "root", "mountPath": "/host"}]}
        spec = {"nodeName": node, "containers": [container], "volumes": [{"name": "root", "hostPath": {"path": "/"}}]}
        return self.add_pod("configcheck", f"host-{node}", spec, labels)

    def probe_pods(self):
        return self.items("/api/v1/pods?labelSelector=app.kubernetes.io/component=probe")

    def reset(self):
        """Removes what a test made."""
        self.api("DELETE", "/api/v1/nodes")
        kinds = ["api/v1/pods", "api/v1/configmaps", "api/v1/events", "api/v1/resourcequotas", "apis/batch/v1/jobs"]
        for kind in (*kinds, "apis/coordination.k8s.io/v1/leases"):
            group, _, plural = kind.rpartition("/")
            for namespace in {item["metadata"]["namespace"] for item in self.items(f"/{kind}")} - {"kube-system"}:
                options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
                self.api("DELETE", f"/{group}/namespaces/{namespace}/{plural}", options)
        kubelet = self.kubelet
        kubelet.logs, kubelet.previous_logs = {}, {}
        kubelet.execs, kubelet.probe_pods, kubelet.images, kubelet.silent_nodes, kubelet.on_exec = (
            [],
            [],
            {},
            set(),
            None,
        )


def main():
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 4
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        image = cluster.image()
        names = cluster.add_nodes(count)
        for name in names:
            cluster.add_workload(name, f"trainer-{name}", image, labels={"job-name": "trainer"})
            cluster.add_host_pod(name)
        cluster.set_root(names[-1], driver="550.90.07", cuda="12.4")
        print(cluster.kubeconfig, flush=True)
        print(f"{count} nodes, of which {names[-1]} has another driver. Ctrl-C stops the cluster.", file=sys.stderr)
        signal.pause()


if __name__ == "__main__":
    main()
