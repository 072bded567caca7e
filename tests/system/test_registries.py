"""Our own parsers and rules are found wherever they are written, and say which revision added them."""

import shutil
import subprocess
import sys

from configcheck.model.snapshot import REVISION
from configcheck.parsers import Parser
from configcheck.parsers.base import Observer
from configcheck.parsers.registry import parsers_of
from configcheck.rules import Rule
from configcheck.system.plugins import classes_in
from tests.rig import tools

# What each released revision added. With a release, add its row.
FACTS = {
    1: """containerRuntime containerToolkitVersion cosVersion cudaRuntimeVersion cudaVersion driverLibraryVersion
        eccMode efaVersion fabricManagerVersion gpuCount gpuDriverVersion gpuMemoryUsed gpuModel kernelModules
        kernelVersion kubeletVersion memlockLimit migMode ncclConfigs ncclPluginVersion ncclVersion nicFirmware
        ofedVersion osId osVersion persistenceMode rdmaPortsActive shmSize vbiosVersion visibleDevices""",
    2: """biosVersion bootParameter computeMode cpuArchitecture cpuGovernor fabricManagerProcess fabricState file
        gpuDeviceLinks gpuDirectRdma gpuModuleType gpuPciId gpuPcieWidth gpuPowerLimit hostFirewall interfaceMtu
        iommuMode mtu ncclAdapters ncclDataPath ncclInterface ncclTransport nicPcieWidth nvidiaParameter nvlinkDomain
        nvswitchCount ofiNcclVersion pcieAcs rdmaLinkLayer rdmaPortRate rdmaPortsDown stackLimit sysctl
        transparentHugepages virtualization""",
    3: "seen-libraries seen-network",
    4: """cpuCount eccModePending glooInterface gpuNumaNode gspFirmware jobNodes libfabricVersion memoryTotal
        migModePending mlx5DriverVersion nicNumaNode nicPcieSpeed nicsWithoutDriver numaCalls nvlinksActive
        operatorToolkitVersion rendezvousInterface""",
}
RULES = {
    1: """cudaDriverSupport driverLibraryMatch fabricManagerMatch gpuIdle gpuSharing gpuVisible ncclPluginAbi
        ncclPluginFound ncclSettingName ncclSettingTarget visibleDevices""",
    2: """devicesAlike fabricReady gpuDeviceLinks gpuDirectRdma imexChannel iommuMode knownIssue memlock ncclCopies
        ncclInterface ncclPluginLoads ncclTopology ncclTransport pcieAcs rdmaUsable roceGid shmSize""",
    4: """glooInterface rdmaDriver rendezvousInterface""",
}
NEW_FACT = """
from configcheck.parsers import FileParser


class LustreVersion(FileParser):
    name = "lustreVersion"
    paths = ("/sys/fs/lustre/version",)
"""


def test_each_states_its_revision_and_a_new_one_claims_no_released_revision():
    for package, base, added in (("configcheck.parsers", Parser, FACTS), ("configcheck.rules", Rule, RULES)):
        released = {name: revision for revision, names in added.items() for name in names.split()}
        stated = [(found.name, vars(found).get("since")) for found in classes_in(package, base)]
        assert stated == [(name, released.get(name, REVISION)) for name, _ in stated]
        assert released.keys() <= dict(stated).keys()
        assert released.keys() == dict(stated).keys() or max(added) < REVISION


def test_each_fact_states_its_impact():
    facts = [found for found in classes_in("configcheck.parsers", Parser) if not issubclass(found, Observer)]
    assert [found.name for found in facts if not any("impact" in vars(base) for base in found.mro()[:-3])] == []


def test_no_parser_lies_outside_the_folders_that_are_searched():
    assert [found.name for found in classes_in("configcheck.parsers", Parser) if not parsers_of(found.name)] == []


def test_a_parser_in_a_new_folder_is_found_and_counts_as_new(tmp_path):
    shutil.copytree(tools.REPO / "configcheck", tmp_path / "configcheck")
    (tmp_path / "configcheck/parsers/storage").mkdir()
    (tmp_path / "configcheck/parsers/storage/lustre.py").write_text(NEW_FACT)
    ask = "from configcheck.parsers.registry import all_parsers; print(all_parsers()['lustreVersion'][0].since)"
    assert subprocess.check_output([sys.executable, "-c", ask], cwd=tmp_path, text=True) == f"{REVISION}\n"
