"""`explain`, as the command line and Python callers use it."""

from dataclasses import replace

from configcheck.api.upcoming import Upcoming
from configcheck.collection.fleet import Fleet
from configcheck.collection.scheduler import Progress
from configcheck.collection.targets import PathLike, Targets
from configcheck.compare.explanation import fold_workloads
from configcheck.compare.policy import Policy
from configcheck.compare.selection import Selection
from configcheck.errors import ConfigcheckError
from configcheck.model.explanation import Explanation
from configcheck.model.image import IMAGE
from configcheck.model.pod_image import IMAGE_DIGEST
from configcheck.nccl.decide import with_choices
from configcheck.parsers.datapath.facts import NcclDataPath
from configcheck.parsers.registry import wanting
from configcheck.parsers.workload.torch_version import TorchVersion
from configcheck.rules.registry import all_rules
from configcheck.rules.run import facts_needed

_WHETHER_IT_STARTS = ("cudaDriverSupport", "driverLibraryMatch")


def explain(
    targets: Targets | None = None,
    *,
    manifest: PathLike | None = None,
    image: str | None = None,
    read_images: bool = False,
    progress: Progress | None = None,
    image_progress: Progress | None = None,
) -> Explanation:
    """Says what NCCL will do in each workload, and why. With no targets, it explains the calling process.

    With `manifest` or `image`, it explains that job in place of the running ones.
    A node that cannot be read is in `unread`. Bad input and no access to the cluster raise ConfigcheckError.
    """
    targets = targets or Targets()
    upcoming = Upcoming(targets, manifest, image, read_images, image_progress)
    if not targets.workloads:
        raise ConfigcheckError("explain is about workloads, so it cannot be used with --no-workloads")
    rules = [
        rule.finding_name
        for rule in all_rules().values()
        if facts_needed(rule) & {NcclDataPath.name, IMAGE} or (upcoming.images and rule.name in _WHETHER_IT_STARTS)
    ]
    policy = upcoming.with_rules(Policy(selection=Selection(rules, ())))
    with Fleet(upcoming.targets() if upcoming else _or_this_machine(targets)) as fleet:
        source = upcoming.source(fleet.source)
        selected = source.select()
        wanted = policy.wanted(selected.nodes)
        if targets.job is not None:  # The opening lines name a rank that differs in these.
            wanted |= wanting((IMAGE_DIGEST, TorchVersion.name))
        wanted = replace(wanted, named=wanted.named | {NcclDataPath.name}, needs_workloads=True)
        snapshot = source.observe(selected, wanted, progress)
    return fold_workloads(with_choices(snapshot), policy.rules)


def _or_this_machine(targets: Targets) -> Targets:
    """An option that is about other machines means that the user forgot to name them, which stays an error."""
    names_nodes = targets.nodes or targets.selector or targets.all_nodes or targets.pods or targets.snapshot is not None
    remote = targets.kubeconfig or targets.context or targets.container or targets.ssh_config or targets.project
    if targets.via != "auto" or names_nodes or targets.job is not None or remote:
        return targets
    return replace(targets, via="local")
