"""The programs that we know by name."""

import posixpath
import re

from configcheck.jobs.shell.runs import Likelihood

MPIRUN = re.compile(r"(mpirun|mpiexec|orterun|prterun)(\.\w+)?")
SHELL = re.compile(r"(ba|da|a)?sh")
ANY_SHELL = re.compile(r"(ba|da|a|z|k|c|tc|fi)?sh")
_LAUNCHER = re.compile(r"torchrun|hyperpodrun|deepspeed|accelerate|horovodrun|ft_launcher|vllm|\w+_perf(_mpi)?")
_LAUNCHER_MODULE = re.compile(r"torch\.distributed\.(run|launch)|(vllm|sglang|deepspeed|accelerate)\.[\w.]+")
_PYTHON = re.compile(r"python[0-9.]*|ray")
WRAPPER = re.compile(r"nohup|time(out)?|nice|numactl|taskset|stdbuf|setsid|tini|dumb-init")
OWN_ENVIRONMENT = re.compile(r"su|runuser|ssh|pdsh|docker|podman|kubectl|xargs|parallel")
"""What these start gets other variables than they do, or arguments that we cannot see."""
COPIES_FILES = re.compile(r"cp|mv|ln|install|rsync|tar")
WRITES_FILES = re.compile(rf"{COPIES_FILES.pattern}|tee|sed|sort|curl|wget|dd|gsutil|gcloud|aws")
USES_NO_GPU = re.compile(
    r"apk|apt(-get)?|basename|cat|chmod|chown|cp|curl|cut|date|df|dirname|dnf|du|echo|false|gcloud|getent|git|grep"
    r"|gsutil|head|hostname|id|ip|kill|ldconfig|ln|ls|mkdir|mount|mv|nproc|nslookup|nvidia-smi|ping|pip3?|printenv"
    r"|printf|pwd|rev|rm|sed|seq|service|sleep|sort|ssh-key(gen|scan)|sshd|sysctl|tail|tar|tee|test|touch|tr|true"
    r"|uname|wc|wget|which|whoami|yum"
)
TOOLS = (USES_NO_GPU, SHELL, MPIRUN, WRAPPER, OWN_ENVIRONMENT)


def likelihood(words: list[str]) -> Likelihood:
    name = posixpath.basename(words[0])
    if _LAUNCHER.fullmatch(name) or (_PYTHON.fullmatch(name) and any(map(_LAUNCHER_MODULE.fullmatch, words[1:5]))):
        return Likelihood.LAUNCHER
    return Likelihood.PYTHON if _PYTHON.fullmatch(name) else Likelihood.ANY_PROGRAM
