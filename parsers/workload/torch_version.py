"""PyTorch's release, by the name of its dist-info folder."""

from configcheck.model.facts import Absent, Fact, Found, Unknown, combine
from configcheck.model.impact import Impact
from configcheck.model.values import Kind
from configcheck.parsers.base import Output
from configcheck.parsers.nccl.settings import WorkloadParser
from configcheck.parsers.workload.loader import Libraries, read_libraries
from configcheck.parsers.workload.process_views import ENVIRONMENT_LOST, LIBRARIES_SCRIPT


class TorchVersion(WorkloadParser):
    """The release of the PyTorch that the workload imports, with its build, such as 2.7.1+cu128."""

    name = "torchVersion"
    since = 5
    impact = Impact.SLOWS
    kind = Kind.BUILD
    script = LIBRARIES_SCRIPT
    best_effort = True
    fix = "Install the expected PyTorch, or use the image that has it."

    def parse(self, output: Output) -> Fact:
        return combine((each.view.subject, _release(each)) for each in read_libraries(output, needs_environment=False))


def _release(libraries: Libraries) -> Fact:
    is_loaded = bool(libraries.view.values("torch-loaded"))
    if libraries.view.environment_lost and not is_loaded:
        return Unknown(ENVIRONMENT_LOST)
    folders = sorted({record[0] for record in libraries.records("torch") if record})
    if len(folders) > 1:
        return Unknown(f"several releases of PyTorch are installed in one folder: {', '.join(folders)}")
    if folders:
        return Found(folders[0].removeprefix("torch-").removesuffix(".dist-info"), folders[0])
    if is_loaded or any(copy.origin == "torch" for copy in libraries.copies):
        return Unknown("its PyTorch has no dist-info folder, which would name the release")
    return Absent("its Python has no PyTorch")
