"""A real OpenSSH server on loopback that answers for many host names, each with a root directory of its own."""

import os
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.rig import tools


@dataclass
class Hosts:
    folder: Path
    port: int

    @property
    def config(self):
        return self.folder / "ssh_config"

    @property
    def mount(self):
        """Where each host sees its own root: the value for --host-root."""
        return self.folder / "host"

    def root(self, name):
        return self.folder / "roots" / name

    def add(self, *names):
        # The first value wins, and "Host *" is last, so that no other name leaves loopback either.
        blocks = "".join(f"Host {name}\n  SetEnv TEST_NODE={name}\n" for name in names)
        self.config.write_text(blocks + self.config.read_text())


@contextmanager
def sshd(folder, command=None):
    """`command` takes the place of entering the host's root."""
    hosts = Hosts(folder, tools.free_port())
    hosts.mount.mkdir()
    for key in ("host_key", "user_key"):
        subprocess.run([tools.program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    enter = f'mount --bind "{folder}/roots/$TEST_NODE" {hosts.mount} && eval "$SSH_ORIGINAL_COMMAND"'
    (folder / "enter").write_text(command or f"echo 'Welcome to this host'; exec unshare -rm sh -c '{enter}'")
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{hosts.port}\nHostKey {folder}/host_key\nAuthorizedKeysFile {folder}/user_key.pub\n"
        "PidFile none\nStrictModes no\nUsePAM no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
        f"MaxStartups 500\nAcceptEnv TEST_NODE\nSetEnv HOME={folder}\nForceCommand exec sh {folder}/enter\n"
    )
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{hosts.port} {(folder / 'host_key.pub').read_text()}")
    hosts.config.write_text(
        f"Host *\n  HostName 127.0.0.1\n  Port {hosts.port}\n  IdentityFile {folder}/user_key\n  IdentitiesOnly yes\n"
        f"  IdentityAgent none\n  UserKnownHostsFile {folder}/known_hosts\n  KexAlgorithms curve25519-sha256\n"
    )
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    with tools.running([tools.program("sshd"), "-D", "-e", "-f", folder / "sshd_config"], folder / "sshd.log"):
        tools.wait_for(lambda: tools.listens(hosts.port))
        yield hosts
