"""Snapshots written by hand, in the JSON form. A value of None is absent, and one that starts with ? is unknown."""

HEALTHY = {
    "cosVersion": "18613.164.98",
    "gpuDriverVersion": "570.124.06",
    "cudaVersion": "12.8",
    "gpuModel": "NVIDIA H100 80GB HBM3",
    "gpuCount": 8,
    "ncclVersion": "2.26.2",
    "ncclPluginVersion": "ncclNetPlugin_v7",
}


def facts(values):
    def fact(value):
        if value is None:
            return {"status": "absent"}
        if isinstance(value, str) and value.startswith("?"):
            return {"status": "unknown", "reason": value[1:]}
        return {"status": "found", "value": value}

    return {name: fact(value) for name, value in values.items()}


def workload(name, settings, **values):
    return {
        "name": name,
        "facts": facts({"ncclConfigs": settings, "ncclVersion": None, "ncclPluginVersion": None} | values),
    }


def node(name, *workloads, labels=None, **values):
    return {"name": name, "labels": labels or {}, "facts": facts(HEALTHY | values), "workloads": list(workloads)}


def snapshot(*nodes):
    return {"schemaVersion": 1, "nodes": list(nodes)}
