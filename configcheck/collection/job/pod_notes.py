"""What the status of a job's pods says is wrong with it."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

from configcheck.kube.pod_states import (
    Json,
    condition,
    container_statuses,
    ending,
    has_ended,
    is_sidecar,
    last_failure,
    why_unscheduled,
    with_message,
)
from configcheck.model.snapshot import Note
from configcheck.selectors import hostlist
from configcheck.text.display import listed

_MOST_NOTES = 8
_STARTING = ("ContainerCreating", "PodInitializing")
_DESCRIBE = "kubectl describe pod shows more."
_READ_THE_LOG = "Read the end of its log: kubectl logs, with --previous if it has started again."
_MORE_MEMORY = "Raise the container's memory limit. Files in /dev/shm count towards it."


def is_replaced(pod: Json, newest: str) -> bool:
    """Whether it ended before the job's newest pod was made, and so is of an earlier try."""
    states = (each.get("state", {}).get("terminated", {}) for each in container_statuses(pod).values())
    last = max((state.get("finishedAt") or "" for state in states), default="")
    return has_ended(pod) and pod["metadata"]["creationTimestamp"] <= last < newest


def notes_on(pods: list[Json], newest: str, gone: Collection[str] = (), not_ready: Collection[str] = ()) -> list[Note]:
    """Pods with the same trouble share a note. The rarer trouble comes first: the others mostly follow from it."""
    places: dict[Note, list[str]] = defaultdict(list)
    for pod in sorted(pods, key=lambda pod: hostlist.natural_order(pod["metadata"]["name"])):
        node = pod["spec"].get("nodeName")
        place = f"{pod['metadata']['namespace']}/{pod['metadata']['name']}" + (f" on {node}" if node else "")
        for note in _troubles(pod, node in gone, node in not_ready):
            if is_replaced(pod, newest):
                note = replace(note, text=f"{note.text}, in an earlier try", is_cause=False)
            places[note].append(place)
    ranked = sorted(places, key=lambda note: (not note.is_cause, not note.is_fault, len(places[note])))
    notes = [replace(note, text=f"{listed(places[note], 3)}: {note.text.rstrip('.')}.") for note in ranked]
    more = [Note(f"The pods have {len(notes) - _MOST_NOTES} more kinds of trouble.", _DESCRIBE)]
    return notes if len(notes) <= _MOST_NOTES + 1 else notes[:_MOST_NOTES] + more


def _troubles(pod: Json, node_is_gone: bool, node_is_down: bool) -> Iterator[Note]:
    status = pod.get("status", {})
    if not pod["spec"].get("nodeName") and not has_ended(pod):
        fix = "The other ranks wait for it. Free a node that fits it, or ask for less."
        yield Note(f"Pending, with no node: {why_unscheduled(pod)}", fix, is_fault=True)
        return
    if node_is_gone:
        fix = "Find out why the node was removed, as by an autoscaler or a preemption. Start the job again."
        is_lost = status.get("phase") != "Succeeded"
        yield Note("the node is no longer in the cluster", fix, is_fault=is_lost, is_cause=not has_ended(pod))
    if node_is_down and not has_ended(pod):
        fix = "kubectl describe node says why. Start the job again without that node."
        yield Note("the node is NotReady", fix, is_fault=True, is_cause=True)
    disruption = condition(pod, "DisruptionTarget")
    if why := with_message(status) or (with_message(disruption) if disruption.get("status") == "True" else ""):
        yield Note(f"Kubernetes stopped the pod: {why}", _DESCRIBE, is_fault=True, is_cause=True)
        return
    stopped = {each["name"] for each in pod["spec"].get("initContainers", ()) if is_sidecar(each) and has_ended(pod)}
    for name, container in container_statuses(pod).items():
        if name not in stopped:
            yield from _of_container(name, container)


def _of_container(name: str, status: Json) -> Iterator[Note]:
    state = status.get("state", {})
    if last := last_failure(status):
        is_oom, runs = last.get("reason") == "OOMKilled", "running" in state
        text = f"the container {name} {'ran out of memory, and ' if is_oom else ''}ended with {ending(last)}"
        text += ", and has started again" if runs else ""
        yield Note(text, _MORE_MEMORY if is_oom else _READ_THE_LOG, is_fault=True, is_cause=is_oom and not runs)
    elif not status.get("lastState", {}).get("terminated") and (waiting := state.get("waiting")):
        is_stuck = waiting.get("reason", _STARTING[0]) not in _STARTING
        yield Note(f"the container {name} has not started: {with_message(waiting)}", _DESCRIBE, is_stuck, is_stuck)
