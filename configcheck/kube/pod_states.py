"""Why a pod or one of its containers does not run, in words."""

from typing import Any

from configcheck.text.display import one_line

Json = dict[str, Any]


def container_statuses(pod: Json) -> dict[str, Json]:
    status = pod.get("status", {})
    return {
        each["name"]: each for each in (*status.get("initContainerStatuses", []), *status.get("containerStatuses", []))
    }


def has_ended(pod: Json) -> bool:
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")


def condition(pod: Json, kind: str) -> Json:
    return next((each for each in pod.get("status", {}).get("conditions") or () if each["type"] == kind), {})


def with_message(state: Json) -> str:
    """The reason and the message that Kubernetes gives in a status or a condition."""
    return one_line(": ".join(filter(None, (state.get("reason"), state.get("message")))))


def ending(terminated: Json) -> str:
    """Its message is left out: that is the container's own text, and may be the end of its log."""
    reason = terminated.get("reason")
    return f"exit code {terminated.get('exitCode')}" + (f" ({one_line(reason)})" if reason else "")


def last_failure(status: Json) -> Json:
    """How a container last ended. Empty if it has not, or did so with exit code 0."""
    last = status.get("state", {}).get("terminated") or status.get("lastState", {}).get("terminated") or {}
    return last if last.get("exitCode") else {}


def is_sidecar(container: Json) -> bool:
    """For an init container. The kubelet stops such a one when the pod's work has ended."""
    return container.get("restartPolicy") == "Always"


def why_unscheduled(pod: Json) -> str:
    if gates := pod["spec"].get("schedulingGates"):
        return f"it is held back by {one_line(gates[0]['name'])}"
    return one_line(condition(pod, "PodScheduled").get("message", "")) or "the scheduler has not given it a node"


def why_not_running(pod: Json, container: str) -> str:
    status = container_statuses(pod).get(container, {})
    if terminated := status.get("state", {}).get("terminated"):
        return f"the container has ended with {ending(terminated)}"
    if has_ended(pod):
        return f"the pod has ended: {with_message(pod['status']) or pod['status']['phase']}"
    if terminated := status.get("lastState", {}).get("terminated"):
        return f"the container has ended with {ending(terminated)}, and waits to start again"
    return f"the container has not started: {with_message(status.get('state', {}).get('waiting', {})) or 'Pending'}"
