"""Small manifests, and the gate on stored nodes, in this process."""

import yaml

import configcheck
from configcheck import Found, NodeSnapshot, Snapshot, Targets
from configcheck.jobs.job import read_job
from configcheck.jobs.manifest import parse_manifest
from configcheck.jobs.planned import PlannedWorkloads
from configcheck.parsers.keyed import Keys

GOOD, BAD = "570.124.06", "550.90.07"
GOLDEN = f"facts: {{gpuDriverVersion: [{GOOD}, 580.65.06]}}\nncclConfigs: {{NCCL_PROTO: Simple}}\n"


def env(**variables):
    return [{"name": name, "value": value} for name, value in variables.items()]


def template(gpus=8, container=None, labels=None, **spec):
    main = {"name": "main", "image": "trainer", "resources": {"limits": {"nvidia.com/gpu": gpus}}} | (container or {})
    metadata = {"metadata": {"labels": labels}} if labels else {}
    return metadata | {"spec": {"restartPolicy": "Never", "containers": [main]} | spec}


def document(api_version, kind, spec, name="train"):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def job(pods=1, name="train", **options):
    return document(
        "batch/v1", "Job", {"parallelism": pods, "completions": pods, "template": template(**options)}, name
    )


def manifest(*documents):
    return parse_manifest(yaml.safe_dump_all(documents), "job.yaml")


def read(*documents, fetch=None):
    return read_job(manifest(*documents), fetch=fetch)


def counts(*documents, fetch=None):
    """The fewest pods of each group that needs GPUs."""
    return {group.role: group.pods.count for group in read(*documents, fetch=fetch).groups}


def values(name, *documents):
    """What the job's workloads get for one setting: each value, "?" if it is unknown, or None if it is not declared."""
    job = read(*documents)
    planned = PlannedWorkloads(job, frozenset())
    facts = [
        workload.facts["ncclConfigs"] for group in job.groups for workload in planned.of(group, NodeSnapshot("gpu-1"))
    ]
    return {fact.declared.get(name, "?" if {name, "*"} & Keys.of(fact).unread.keys() else None) for fact in facts}


def node(name, driver=GOOD, gpus=8, **labels):
    """A driver of None is unknown."""
    version = Found(driver) if driver else configcheck.Unknown("hung")
    return NodeSnapshot(name, labels, {"gpuDriverVersion": version, "gpuCount": Found(gpus)})


def gate(golden, nodes, *documents, **options):
    given = manifest(*documents) if documents else None
    return configcheck.gate(Targets(snapshot=Snapshot(nodes)), golden=golden, manifest=given, **options)
