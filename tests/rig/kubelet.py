"""A stand-in for the kubelets of all nodes, behind the real API server.

It marks pods running, and serves exec and logs by really running the command: in a root directory of the
container's own, with PID and mount namespaces, and with the node's root directory where the pod mounts `/`.
For such a pod it first starts the node's other containers, so that the node's /proc shows them.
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

from tests.rig import node_proc, tools

UNPULLABLE_IMAGE = "no-such-image"
# As containerd 1.6 words it.
NO_SUCH_PROGRAM = (
    "Internal error occurred: Internal error occurred: error executing command in container: failed to exec in "
    'container: failed to start exec "{id}": OCI runtime exec failed: exec failed: unable to start container process: '
    'exec: "{program}": executable file not found in $PATH: unknown'
)


@dataclass
class Image:
    """What a container is made of."""

    root: Path
    env: dict = field(default_factory=dict)
    started: str = ""
    """A shell command that has run in the container before any exec."""
    sandboxed: bool = False
    """The node's /proc does not show it."""

    @property
    def environment(self):
        return {"PATH": "/bin", "HOME": "/root"} | self.env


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
        """By pod, as `previous_logs` is. A pair is a log with no end: its start, and what it then repeats."""
        self.previous_logs = {}
        self.execs = []
        self.probe_pods = []
        self.silent_nodes = set()
        """Their pods never start, and their execs never answer."""
        self.on_exec = None
        """An async function of (connection, pod) that may answer in our place; it returns whether it did."""
        self.replay = None
        """For benchmarks: a dict that remembers each command's output and duration."""
        self._deleted = set()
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
                    if event["type"] == "DELETED":
                        self._deleted.add(pod["metadata"]["uid"])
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

    async def _logs(self, connection, request):
        url = urlsplit(request.path)
        if not url.path.startswith("/containerLogs/"):
            return None
        pod = url.path.split("/")[3]
        log = self.previous_logs.get(pod) if "previous=true" in url.query else self.logs.get(pod, b"")
        if log is None:
            return connection.respond(400, f'previous terminated container in pod "{pod}" not found')
        if isinstance(log, tuple):
            connection.transport.write(b"HTTP/1.1 200 OK\r\n\r\n" + log[0])
            while not connection.transport.is_closing():
                connection.transport.write(log[1])
                await asyncio.sleep(0.1)
            return None
        return connection.respond(200, log.decode(errors="replace"))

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
            message = NO_SUCH_PROGRAM.format(id=node_proc.container_id("exec"), program=command[0])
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

    def _containers_on(self, node):
        """The ID, image and environment of each container that the node's /proc shows."""
        for (namespace, name, container_name), image in list(self.images.items()):
            pod = self.pods.get((namespace, name))
            if pod and pod["spec"].get("nodeName") == node and pod["metadata"]["uid"] not in self._deleted:
                for container in pod["spec"]["containers"]:
                    if container["name"] == container_name and not image.sandboxed:
                        env = image.environment | declared_env(pod, container)
                        yield node_proc.container_id(namespace, name, container_name), image, env

    async def _run(self, pod, container, command, stdin):
        image, node = self._image(pod, container), pod["spec"]["nodeName"]
        hosts = {volume["name"] for volume in pod["spec"].get("volumes", []) if "hostPath" in volume}
        mounts = [mount["mountPath"] for mount in container.get("volumeMounts", []) if mount["name"] in hosts]
        others = list(self._containers_on(node)) if mounts else []
        env = image.environment | declared_env(pod, container)
        if self.replay is None:
            return (await self._start(self._script(image, env, command, node, mounts, others), stdin))[0]
        # Alike nodes differ only in their containers' IDs.
        names = [(identity.encode(), f"<container {index}>".encode()) for index, (identity, *_) in enumerate(others)]
        node_root = self.node_roots[node] if mounts else None
        key = (image.root, node_root, _swap(repr((env, command)).encode() + stdin, names))
        if key in self.replay:
            (status, stdout, stderr), seconds = self.replay[key]
            await asyncio.sleep(seconds)
            return status, _swap(stdout, [pair[::-1] for pair in names]), stderr
        result, seconds = await self._start(self._script(image, env, command, node, mounts, others), stdin)
        self.replay[key] = (result[0], _swap(result[1], names), result[2]), seconds
        return result

    def _script(self, image, env, command, node, mounts, others):
        root = shlex.quote(str(image.root))
        steps = [f"mount -t proc proc {root}/proc", f"mount --bind /dev/null {root}/dev/null"]
        for path in mounts:
            steps.append(f"mount -o bind,ro {shlex.quote(str(self.node_roots[node]))} {root}{path}")
            if (self.node_roots[node] / "proc").is_dir():
                steps.append(node_proc.mount_proc(self.node_roots[node], f"{image.root}{path}"))
                steps += [
                    node_proc.start_container(other, other_env, node_proc.containerd_cgroup(identity))
                    for identity, other, other_env in others
                ]
        inside = f'{image.started or ":"} </dev/null >/dev/null; "$@"'
        words = ["/bin/env", "-i", *(f"{name}={value}" for name, value in env.items()), "/bin/sh", "-c", inside, "sh"]
        # The command stays a list of its own: with it, the script could pass the kernel's limit for one argument.
        return [" && ".join([*steps, "echo", f'exec chroot {root} "$@"']), "sh", *words, *command]

    async def _start(self, script, stdin):
        """The result, and how long the command took once its container was set up."""
        pipe = asyncio.subprocess.PIPE
        # The static busybox starts sooner than the machine's own mount and chroot.
        process = await asyncio.create_subprocess_exec(
            *node_proc.NAMESPACES, tools.static_busybox(), "sh", "-c", *script, stdin=pipe, stdout=pipe, stderr=pipe
        )
        await process.stdout.readline()
        started = self._loop.time()
        stdout, stderr = await process.communicate(stdin)
        return (process.returncode, stdout, stderr), self._loop.time() - started


def _swap(data, pairs):
    for old, new in pairs:
        data = data.replace(old, new)
    return data
