"""`-f` with the job's image, and with what it mounts from its node."""

import sys
from dataclasses import replace
from pathlib import Path

import pytest

import configcheck
from configcheck import Snapshot, Status, Targets
from tests.rig import cli, data_path, jobs, libraries, training_image
from tests.rig.jobs import env

pytestmark = pytest.mark.xdist_group("upcoming-job")
GIB = "home/kubernetes/bin/gib"
SCRIPT = """#!/bin/bash
export ACCESS_TOKEN=hunter2
export NCCL_NET=gIB
export NCCL_IB_TC=52  # Tuned.
if grep -q a4 /sys/class/dmi/id/product_name; then
  export NCCL_TUNER_CONFIG_PATH=/usr/local/gib/configs/a4.txtpb
  export NCCL_SOCKET_IFNAME=eth0
fi
"""
SOURCE = "source /usr/local/gib/scripts/set_nccl_env.sh"
A4 = {
    "files": {
        f"{GIB}/scripts/set_nccl_env.sh": SCRIPT,
        f"{GIB}/configs/nccl.conf": "NCCL_PROTO=LL\nPASSWORD=hunter2\n",
        f"{GIB}/lib64/libnccl-net.so": libraries.plugin(
            source='const char *name(void) { return "gIB"; }', needs=["libibverbs.so.1"]
        ),
        "opt/site/env.sh": "export NCCL_PROTO=LL KEY=hunter2\nexport LD_LIBRARY_PATH=/site/lib\n",
        "opt/site/lib/libnccl-net.so": libraries.plugin(needs=["libsite.so.1"]),
    }
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("nodes")


@pytest.fixture(scope="module")
def a4(folder):
    node = training_image.node(folder, "a4", data_path.ROCE, A4)
    return replace(node, labels={"node.kubernetes.io/instance-type": "a4-highgpu-8g"})


def job(script=None, mounts=None, **container):
    """`mounts` maps a folder of the container to a path on the node, or to a volume."""
    mounts = {"/usr/local/gib": f"/{GIB}", "/dev/shm": {"emptyDir": {"medium": "Memory"}}} | (mounts or {})
    volumes = [
        {"name": f"v{n}"} | ({"hostPath": {"path": each}} if isinstance(each, str) else each)
        for n, each in enumerate(mounts.values())
    ]
    container["volumeMounts"] = [{"name": f"v{n}", "mountPath": path} for n, path in enumerate(mounts)]
    container["securityContext"] = {"privileged": True}
    if script:
        container["command"] = ["bash", "-c", script.replace("$", "$$")]
    return jobs.manifest(jobs.job(container=container, volumes=volumes))


def findings(node, manifest, **options):
    targets = node if isinstance(node, Targets) else Targets(snapshot=Snapshot([node]))
    (report,) = configcheck.gate(targets, manifest=manifest, **options).report.nodes
    return {each.fact: each for each in report.findings if each.workload and each.status is not Status.SKIPPED}


def blocking(found):
    return {fact: each.status.value for fact, each in found.items() if each.blocks}


def test_only_settings_leave_the_node(a4):
    stored = str(a4.to_dict())
    assert "NCCL_NET=gIB" in stored
    assert not any(word in stored for word in ("hunter2", "ACCESS_TOKEN", "PASSWORD", "product_name"))


MPIRUN = f"""
if [[ "${{NODE_RANK}}" -eq "0" ]]; then
  {SOURCE}
  PASSED=$(echo ${{!NCCL*}} LD_LIBRARY_PATH | sed 's/ / -x /g')
  mpirun --hostfile /tmp/hosts -x $PASSED all_gather_perf
else
  sleep 600
fi
"""


@pytest.mark.parametrize(
    "script",
    [
        f"{SOURCE}; torchrun train.py",
        f"{SOURCE}; sleep infinity",
        'if [[ -n "${NCCL_INIT_SCRIPT}" ]]; then source ${NCCL_INIT_SCRIPT}; fi; torchrun train.py',
        MPIRUN,
    ],
)
@pytest.mark.parametrize("with_image", [False, True])
def test_recipes_that_source_the_nodes_script_get_a_verdict(a4, image, script, with_image):
    variables = env(LD_LIBRARY_PATH="/usr/local/gib/lib64", NCCL_INIT_SCRIPT=SOURCE.split()[1])
    found = findings(a4, job(script, env=variables), image=image() if with_image else None)
    assert blocking(found) == {}
    assert found["ncclConfigs.NCCL_NET"].status is found["ncclConfigs.NCCL_IB_TC"].status is Status.MATCH
    assert found["ncclConfigs.NCCL_TUNER_CONFIG_PATH"].status is Status.UNKNOWN
    assert not with_image or found["ncclTransport"].actual == "plugin"


def test_the_nodes_plugin_needs_a_library_that_the_image_lacks(a4, image):
    manifest = job(f"{SOURCE}; export LD_LIBRARY_PATH=/usr/local/gib/lib64:$LD_LIBRARY_PATH; torchrun")
    found = findings(a4, manifest, image=image({training_image.VERBS: None}), rules_only=True)
    assert blocking(found) == {"rule.ncclPluginLoads": "drift"}
    assert "needs libibverbs.so.1" in found["rule.ncclPluginLoads"].reason


def test_a_script_that_the_node_lacks_or_was_not_asked_for_is_unknown(a4, write):
    golden = write("ncclConfigs: {NCCL_PROTO: Simple}")
    for script, why in (("/usr/local/gib/scripts/other.sh", "the node has no"), ("/site/env.sh", "was not read")):
        found = findings(a4, job(f"source {script}; torchrun", {"/site": "/opt/site"}), golden=golden)
        assert found["ncclConfigs.NCCL_PROTO"].blocks and why in found["ncclConfigs.NCCL_PROTO"].reason


def test_a_live_node_is_asked_for_what_the_manifest_and_its_scripts_name(a4, folder, image, write):
    live = Targets(via="local", host_root=folder / "a4")
    manifest = job("source /site/env.sh; torchrun", {"/site": "/opt/site"})
    found = findings(live, manifest, image=image(), golden=write("ncclConfigs: {NCCL_PROTO: Simple}"))
    assert found["ncclConfigs.NCCL_PROTO"].actual == "LL"
    assert "needs libsite.so.1" in found["rule.ncclPluginLoads"].reason


ENTRYPOINT = '#!/bin/bash\nset -e\n. /opt/env.sh\nexec "$@"\n'
WITH_PARTS = """#!/bin/bash
shopt -s nullglob extglob
here=$(dirname "$0")
declare -a parts=( "${here}/entrypoint.d"/*@(.txt|.sh) )
for part in "${parts[@]}"; do
  case $part in *.sh) source "${part}" ;; esac
done
exec "$@"
"""
FILES = {
    "entry.sh": ENTRYPOINT,
    "opt/env.sh": 'export NCCL_PROTO="${NCCL_PROTO:-LL128}"\n',
    "usr/bin/launch": "#!/bin/sh\nNCCL_PROTO=LL exec torchrun\n",
    "opt/odd.sh": '#!/bin/bash\nshopt -s extdebug\nexport OTHER=1\nexec "$@"\n',
    "opt/odd-env.sh": "alias a=b\nexport NCCL_PROTO=LL\n",
    "opt/nccl.conf": "NCCL_PROTO=LL\n",
    "opt/quiet/entry.sh": WITH_PARTS,
    "opt/quiet/entrypoint.d/10-check.sh": '[ -e /dev/nvidiactl ] || export CPU_ONLY=1\necho "$NCCL_PROTO"\n',
    "opt/loud/entry.sh": WITH_PARTS,
    "opt/loud/entrypoint.d/10-tune.sh": ". /opt/env.sh\n",
    "opt/as-user.sh": '#!/bin/bash\nshopt -s extdebug\nexec gosu ml "$@"\n',
    "opt/starts.sh": '#!/bin/bash\nshopt -s extdebug\nbash "$HERE/odd-env.sh"\n',
    "usr/bin/bare": "NCCL_PROTO=LL exec torchrun\n",
    "usr/bin/in-zsh": "#!/bin/zsh\nNCCL_PROTO=LL exec torchrun\n",
    "usr/bin/by-env": "#!/usr/bin/env -S NCCL_PROTO=LL bash -eu\nexec torchrun\n",
    "usr/bin/logs-in": "#!/bin/bash -l\nexec torchrun\n",
    "usr/bin/exports-all": "#!/bin/bash -a\nNCCL_PROTO=Simple\nexec torchrun\n",
    "usr/bin/in-python": "#!/home/ash/bin/python\nimport os\nNCCL_PROTO = 1\n",
    "usr/bin/deepspeed": '#!/bin/sh\nNCCL_PROTO=LL exec python3 -m deepspeed "$@"\n',
    "usr/bin/accelerate": '#!/bin/sh\nexec /usr/bin/python3 -m accelerate "$@"\n',
    "root/.bashrc": "export NCCL_PROTO=LL\n",
    "etc/profile": "for i in /etc/profile.d/*.sh; do . $i; done\n",
    "etc/profile.d/site.sh": "export NCCL_PROTO=Simple\n",
}


@pytest.mark.parametrize(
    ("container", "in_image", "answer"),
    [
        ({"script": "torchrun"}, {}, None),
        ({"script": "torchrun"}, {"env": {"NCCL_PROTO": "LL"}}, "LL"),
        ({"script": "torchrun", "env": env(NCCL_PROTO="Simple")}, {"env": {"NCCL_PROTO": "LL"}}, "Simple"),
        ({"args": ["torchrun"]}, {"Entrypoint": ["/entry.sh"]}, "LL128"),
        ({"env": env(NCCL_PROTO="Simple")}, {"Entrypoint": ["/entry.sh"], "Cmd": ["torchrun"]}, "Simple"),
        ({"command": ["torchrun"]}, {"Entrypoint": ["/entry.sh"]}, None),
        ({"command": ["launch"]}, {}, "LL"),
        ({"script": "source env.sh; torchrun"}, {"WorkingDir": "/opt"}, "LL128"),
        ({"script": "torchrun"}, {"env": {"BASH_ENV": "/opt/env.sh"}}, "LL128"),
        ({"script": "torchrun", "env": env(NCCL_CONF_FILE="/opt/nccl.conf")}, {}, "LL"),
        ({"script": "torchrun", "env": env(NCCL_CONF_FILE="/usr/local/gib/configs/nccl.conf")}, {}, "LL"),
        # Each way in which a shell comes to run a file of the image.
        ({"script": "bare", "env": env(NCCL_PROTO="Simple")}, {}, "LL"),
        ({"command": ["by-env"], "env": env(NCCL_PROTO="Simple")}, {}, "LL"),
        ({"command": ["in-zsh"], "env": env(NCCL_PROTO="Simple")}, {}, "?"),
        ({"command": ["logs-in"], "env": env(NCCL_PROTO="Simple")}, {}, "?"),
        ({"command": ["exports-all"]}, {}, "?"),
        ({"command": ["in-python"], "env": env(NCCL_PROTO="Simple")}, {}, "Simple"),
        ({"command": ["deepspeed"], "env": env(NCCL_PROTO="Simple")}, {}, "?"),
        ({"command": ["accelerate"], "env": env(NCCL_PROTO="Simple")}, {}, "Simple"),
        ({"command": ["bash", "-ic", "torchrun"], "env": env(NCCL_PROTO="Simple")}, {}, "?"),
        # A script that is not followed costs only the settings that it names.
        ({"args": ["torchrun"], "env": env(NCCL_PROTO="Simple")}, {"Entrypoint": ["/opt/odd.sh"]}, "Simple"),
        ({"script": "source /opt/odd-env.sh; torchrun", "env": env(NCCL_PROTO="Simple")}, {}, "?"),
        ({"args": ["torchrun"], "env": env(NCCL_PROTO="Simple")}, {"Entrypoint": ["/opt/quiet/entry.sh"]}, "Simple"),
        ({"args": ["torchrun"], "env": env(NCCL_PROTO="Simple")}, {"Entrypoint": ["/opt/loud/entry.sh"]}, "?"),
        ({"command": ["/opt/starts.sh"], "env": env(NCCL_PROTO="Simple")}, {}, "?"),
        ({"script": "/opt/as-user.sh env NCCL_PROTO=LL torchrun", "env": env(NCCL_PROTO="Simple")}, {}, "?"),
        ({"command": ["bash", "-lc", "torchrun"]}, {}, "?"),
        ({"script": "NCCL_ALGO=LL NCCL_PROTO=${NCCL_ALGO:-Simple} torchrun"}, {}, "?"),
        ({"script": "source /opt/missing.sh; torchrun"}, {}, "?"),
        ({"script": "torchrun", "envFrom": [{"secretRef": {"name": "s"}}]}, {"env": {"NCCL_PROTO": "Simple"}}, "?"),
    ],
)
def test_the_image_and_the_manifest_make_one_setting(a4, image, write, container, in_image, answer):
    golden = write("ncclConfigs: {NCCL_PROTO: Simple}")
    found = findings(a4, job(**container), image=image(FILES, **in_image), golden=golden)["ncclConfigs.NCCL_PROTO"]
    assert ("?" if found.status is Status.UNKNOWN else found.actual) == answer
    assert found.blocks == (answer != "Simple")


@pytest.mark.parametrize(
    ("script", "mounts"),
    [
        ("apt-get install -y ibverbs-providers; torchrun", {}),
        ("export LD_LIBRARY_PATH=$(cat /etc/paths); torchrun", {}),
        ("export LD_LIBRARY_PATH=/plugin/lib; torchrun", {"/plugin": {"emptyDir": {}}}),
    ],
)
def test_libraries_that_come_when_the_pod_runs_blame_nobody_and_are_said_to_be_unknown(a4, image, script, mounts):
    manifest = job(script, mounts, env=env(NCCL_NET="IB"))
    found = findings(a4, manifest, image=image({training_image.VERBS: None}), rules_only=True)
    assert blocking(found) == {} and found["rule.imageSeen"].status is Status.UNKNOWN


@pytest.mark.parametrize(
    ("script", "answer"),
    [
        ("torchrun", "sm_80"),
        ("export LD_LIBRARY_PATH=$(cat /etc/paths); torchrun", "sm_80"),
        ("/opt/new/bin/python3 train.py", "sm_70"),
        ("source /opt/new/bin/activate; torchrun", "sm_70"),
        ("export PYTHONPATH=/opt/new/lib/python3.12/site-packages:$PYTHONPATH; torchrun", "sm_70"),
        ("export PYTHONPATH=$PWD:$PYTHONPATH; torchrun", "sm_80"),
        ("pip install -U torch; torchrun", None),
        ("conda run -n new torchrun", None),
        ("/data/bin/python3 train.py", None),
    ],
)
def test_only_the_python_that_the_job_starts_is_judged(a4, image, script, answer):
    files = {
        training_image.TORCH: training_image.torch("sm_80"),
        "opt/new/lib/python3.12/site-packages/torch/lib/libtorch_cuda.so": training_image.torch("sm_70"),
        "opt/new/bin/python3": "",
        "opt/new/bin/activate": Path(sys.prefix, "bin/activate"),
        "opt/new/pyvenv.cfg": "home = /usr/bin\n",
    }
    found = findings(a4, job(script, {"/data": {"emptyDir": {}}}), image=image(files), rules_only=True)
    assert (found["rule.gpuKernels"].actual if "rule.gpuKernels" in found else None) == answer
    assert "rule.driverLibraryMatch" not in found


@pytest.mark.parametrize(("script", "warns"), [("torchrun", True), ("pip install -U torch; torchrun", False)])
def test_a_pytorch_without_cuda_warns_unless_the_job_replaces_it(a4, image, script, warns):
    reference = image({training_image.TORCH.replace("cuda", "cpu"): ""})
    assert ("rule.gpuKernels" in findings(a4, job(script), image=reference, rules_only=True)) == warns


@pytest.mark.parametrize("volume", [{"persistentVolumeClaim": {"claimName": "home"}}, "/opt/unread"])
def test_packages_that_a_volume_hides_are_not_judged_and_are_said_to_be_unknown(a4, image, volume):
    reference = image({training_image.TORCH: training_image.torch("sm_80")})
    found = findings(a4, job("torchrun", {f"/{training_image.SITE}": volume}), image=reference, rules_only=True)
    assert blocking(found) == {} and "a volume hides" in found["rule.imageSeen"].reason


def test_ldconfig_in_the_command_brings_a_folder_onto_the_loaders_path(a4, image):
    assert blocking(findings(a4, job(f"{SOURCE}; torchrun"), image=image(), rules_only=True)) == {
        "rule.ncclTransport": "drift"
    }
    assert (
        blocking(
            findings(a4, job(f"{SOURCE}; ldconfig /usr/local/gib/lib64; torchrun"), image=image(), rules_only=True)
        )
        == {}
    )


def test_a_manifest_cannot_name_an_image_on_this_machine(a4, image, write):
    fleet, manifest = write(Snapshot([a4]).to_dict()), write(jobs.job(container={"image": image()}))
    result = cli.configcheck("explain", "--from", fleet, "-f", manifest, "--read-images")
    assert result.code == 2 and "not an image's name" in result.err
