"""The labels on configcheck's own objects in a cluster."""

_NAME = "app.kubernetes.io/name"
_COMPONENT = "app.kubernetes.io/component"


def labels_of(component: str) -> dict[str, str]:
    return {_NAME: "configcheck", _COMPONENT: component}


def selector_of(*components: str) -> str:
    among = f"={components[0]}" if len(components) == 1 else f" in ({','.join(components)})"
    return f"{_NAME}=configcheck,{_COMPONENT}{among}"
