"""A stand-in for the kubelets of all nodes, behind the real API server.

It marks pods running, and serves exec and logs by really running the command: in a root directory of the
container's own, with PID and mount namespaces, and with the node's root directory where the pod mounts `/`.
"""

import asyncio
import json
import logging
import re
import shlex
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

from tests.rig import tools

UNPULLABLE_IMAGE = "no-such-image"


@dataclass
class Image:
    """What a container is made of."""

    root: Path
    env: dict = field(default_factory=dict)
    started: str = ""
    """A shell command that has run in the container before any exec."""


def expand(text, env):
    """As Kubernetes treats a container's command, arguments and variables."""
    return re.sub(r"\$\$|\$\(([^)]*)\)", lambda match: "$" if match[0] == "$$" else env.get(match[1], match[0]), text)


def declared_env(pod, container):
    env = {}
    for entry in container.get("env", []):
        if "value" in entry:
            env[entry["name"]] = expand(entry["value"], env)
        elif entry.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath") == "spec.nodeName":
            env[entry["name"]] = pod["spec"]["nodeName"]
    return env


class Kubelet:
    def __init__(self, cluster, tls, default_image):
        self.cluster = cluster
        self.default_image = default_image
        self.node_roots = {}
        self.images = {}
        """By (namespace, pod, container)."""
        self.pods = {}
        self.logs = {}
        self.execs = []
        self.probe_pods = []
        self.silent_nodes = set()
        """Their pods never start, and their execs never answer."""
        self.on_exec = None
        """An async function of (connection, pod) that may answer in our place; it returns whether it did."""
        self.replay = None
        """For benchmarks: a dict that remembers each command's output and duration."""
        self.port = tools.free_port()
        self._stopped = threading.Event()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._server = asyncio.run_coroutine_threadsafe(self._listen(tls), self._loop).result()
        threading.Thread(target=self._watch, daemon=True).start()

    def stop(self):
        self._stopped.set()
        self._loop.call_soon_threadsafe(self._server.close)

    async def _listen(self, tls):
        quiet = logging.getLogger("kubelet")
        quiet.disabled = True
        protocols = ["v5.channel.k8s.io", "v4.channel.k8s.io"]
        options = {"ssl": tls, "subprotocols": protocols, "compression": None, "ping_interval": None, "backlog": 1024}
        return await serve(self._exec, "127.0.0.1", self.port, process_request=self._logs, logger=quiet, **options)

    def _watch(self):
        while not self._stopped.wait(0.05):
            with suppress(Exception):  # The API server is restarted by some tests.
                for line in self.cluster.stream("/api/v1/pods?watch=1"):
                    event = json.loads(line)
                    pod = event["object"]
                    self.pods[pod["metadata"]["namespace"], pod["metadata"]["name"]] = pod
                    is_probe = pod["metadata"].get("labels", {}).get("app.kubernetes.io/component") == "probe"
                    if event["type"] == "ADDED" and is_probe and pod["status"]["phase"] == "Pending":
                        self.probe_pods.append(pod)
                        asyncio.run_coroutine_threadsafe(self._run_pod(pod), self._loop)

    async def _run_pod(self, pod):
        container = pod["spec"]["containers"][0]
        if pod["spec"]["nodeName"] in self.silent_nodes:
            return
        if container["image"] == UNPULLABLE_IMAGE:
            phase, state = "Pending", {"waiting": {"reason": "ErrImagePull", "message": "pull access denied"}}
        else:
            command = [expand(word, declared_env(pod, container)) for word in container["command"]]
            status, stdout, stderr = await self._run(pod, container, command, b"")
            self.logs[pod["metadata"]["name"]] = stdout + stderr
            phase, state = "Failed" if status else "Succeeded", {"terminated": {"exitCode": status}}
        await asyncio.to_thread(self.cluster.set_pod_status, pod, phase, state)

    def _logs(self, connection, request):
        if request.path.startswith("/containerLogs/"):
            return connection.respond(200, self.logs.get(request.path.split("/")[3], b"").decode(errors="replace"))
        return None

    async def _exec(self, connection):
        url = urlsplit(connection.request.path)
        _, _, namespace, name, container_name = url.path.split("/")
        query = parse_qs(url.query)
        pod = self.pods[namespace, name]
        container = next(entry for entry in pod["spec"]["containers"] if entry["name"] == container_name)
        self.execs.append(f"{namespace}/{name}/{container_name}")
        with suppress(ConnectionClosed):
            stdin = b""
            while query.get("input") == ["1"] and (frame := await connection.recv())[0] != 255:
                stdin += frame[1:]
            if pod["spec"]["nodeName"] in self.silent_nodes:
                await connection.wait_closed()
            elif not (self.on_exec and await self.on_exec(connection, pod)):
                await self._answer(connection, pod, container, query["command"], stdin)

    async def _answer(self, connection, pod, container, command, stdin):
        if not (self._image(pod, container).root / "bin" / command[0].rpartition("/")[2]).is_symlink():
            message = f'OCI runtime exec failed: exec failed: exec: "{command[0]}": executable file not found in $PATH'
            await connection.send(b"\3" + json.dumps({"status": "Failure", "message": message}).encode())
            return
        status, stdout, stderr = await self._run(pod, container, command, stdin)
        for channel, data in ((b"\1", stdout), (b"\2", stderr)):
            for start in range(0, len(data), 32768):
                await connection.send(channel + data[start : start + 32768])
        failure = {
            "status": "Failure",
            "reason": "NonZeroExitCode",
            "message": f"command terminated with non-zero exit code: exit code {status}",
            "details": {"causes": [{"reason": "ExitCode", "message": str(status)}]},
        }
        await connection.send(b"\3" + json.dumps(failure if status else {"status": "Success"}).encode())

    def _image(self, pod, container):
        return self.images.get(
            (pod["metadata"]["namespace"], pod["metadata"]["name"], container["name"]), self.default_image
        )

    async def _run(self, pod, container, command, stdin):
        image = self._image(pod, container)
        root = shlex.quote(str(image.root))
        steps = [f"mount -t proc proc {root}/proc", f"mount --bind /dev/null {root}/dev/null"]
        hosts = {volume["name"] for volume in pod["spec"].get("volumes", []) if "hostPath" in volume}
        for mount in (mount for mount in container.get("volumeMounts", []) if mount["name"] in hosts):
            node_root = shlex.quote(str(self.node_roots[pod["spec"]["nodeName"]]))
            steps.append(f"mount -o bind,ro {node_root} {root}{mount['mountPath']}")
        env = {"PATH": "/bin", "HOME": "/root"} | image.env | declared_env(pod, container)
        inside = f'{image.started or ":"} </dev/null >/dev/null; "$@"'
        words = ["/bin/env", "-i", *(f"{name}={value}" for name, value in env.items()), "/bin/sh", "-c", inside, "sh"]
        script = " && ".join([*steps, f"exec chroot {root} {shlex.join([*words, *command])}"])
        if self.replay is not None and (script, stdin) in self.replay:
            result, seconds = self.replay[script, stdin]
            await asyncio.sleep(seconds)
            return result
        started, pipe = self._loop.time(), asyncio.subprocess.PIPE
        # The static busybox starts sooner than the machine's own mount and chroot.
        namespaces = ["unshare", "--map-root-user", "--mount", "--pid", "--fork", "--kill-child"]
        process = await asyncio.create_subprocess_exec(
            *namespaces, tools.static_busybox(), "sh", "-c", script, stdin=pipe, stdout=pipe, stderr=pipe
        )
        stdout, stderr = await process.communicate(stdin)
        if self.replay is not None:
            self.replay[script, stdin] = (process.returncode, stdout, stderr), self._loop.time() - started
        return process.returncode, stdout, stderr
