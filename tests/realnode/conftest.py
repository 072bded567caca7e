from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.rig import image
from tests.rig import real_node as rig


@pytest.fixture(scope="session")
def real_node(request):
    with ThreadPoolExecutor() as meanwhile:
        if any("built_image" in test.fixturenames for test in request.session.items):
            meanwhile.submit(image.archive)  # Its user waits for the cache's lock, and builds again if this failed.
        with rig.started() as node:
            yield node


@pytest.fixture
def node(real_node):
    """The node. Pods that the test starts are removed after it."""

    def pods():
        return {pod["metadata"]["name"] for pod in real_node.get("pods", "-n", rig.NAMESPACE)["items"]}

    before = pods()
    yield real_node
    if started := pods() - before:
        real_node.remove_pods(*started)
