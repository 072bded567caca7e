import itertools
import os

import pytest

from configcheck.errors import ConfigcheckError
from configcheck.images.image import read_image
from tests.rig import oci


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test sees the user's logins, proxy or cache."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("XDG_", "DOCKER_", "REGISTRY_")):
            monkeypatch.delenv(name)
    folder = tmp_path / "home"
    (folder / ".docker").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / ".cache"))
    return folder


@pytest.fixture
def cache(home):
    return home / ".cache/configcheck/layers"


@pytest.fixture
def new_folder(tmp_path):
    numbers = itertools.count()
    return lambda: tmp_path / f"folder-{next(numbers)}"


@pytest.fixture
def image_of(new_folder):
    return lambda *layers, **options: read_image(oci.build(new_folder(), *layers, **options))


@pytest.fixture
def laid_out(new_folder):
    def lay_out(image, *named):
        image.lay_out(folder := new_folder(), named)
        return folder

    return lay_out


@pytest.fixture
def refusal():
    def read(reference, architecture=None, **options):
        with pytest.raises(ConfigcheckError) as raised:
            read_image(reference, architecture, **options)
        return str(raised.value)

    return read
