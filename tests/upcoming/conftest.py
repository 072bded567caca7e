import itertools

import pytest

from tests.rig import cli, training_image


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setitem(cli.ENV, "XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def image(tmp_path):
    numbers = itertools.count()
    return lambda changes=None, **options: training_image.build(tmp_path / f"image-{next(numbers)}", changes, **options)
