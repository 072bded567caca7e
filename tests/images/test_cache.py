import os
import random
import shutil
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from configcheck.images import cache as layer_cache
from configcheck.images.image import read_image
from tests.rig import oci

BASE = {"etc/nccl.conf": "NCCL_PROTO=LL\n"}


def bytes_read(reference):
    calls = [(0, 0)]
    read_image(reference, None, lambda done, total: calls.append((done, total)))
    assert calls == sorted(calls) and calls[-1][0] == calls[-1][1]
    return calls[-1][0]


def test_a_new_top_layer_costs_only_itself(new_folder):
    first, second = oci.build(new_folder(), BASE), oci.build(new_folder(), BASE, {"a": "1"})
    sizes = [len(oci.packed(oci.tar_of(layer))) for layer in (BASE, {"a": "1"})]
    assert [bytes_read(first), bytes_read(second), bytes_read(second)] == [*sizes, 0]


def test_neither_the_cache_nor_the_skeleton_holds_a_secret(cache, image_of, laid_out):
    files = {
        "etc/nccl.conf": "# hunter2\nKEY=hunter2\nNCCL_A=1 KEY=hunter2\nNCL_B=hunter2\nNCCL_C=3\n",
        "etc/passwd": "me:hunter2:7:8:hunter2:/home/me:/hunter2\n",
        "env.sh": "export KEY=hunter2\n",
        "named.env": "KEY=hunter2\nNCCL_D=4",
        "settings.xml": "<settings><key>hunter2</key></settings>",
        "lib/site-packages/a.pth": "import hunter2\n/opt/x\n",
        "lib/libtext.so": "hunter2" * 20,
    }
    image = image_of(files, env={"KEY": "hunter2"})
    assert image.read("env.sh") == b"export KEY=hunter2\n"
    root = laid_out(image, "/named.env", "/settings.xml")
    kept = [zlib.decompress(path.read_bytes()) for path in cache.iterdir()]
    assert b"NCCL_D=4" in kept[0]
    assert b"hunter2" not in b"".join([*kept, *(path.read_bytes() for path in root.rglob("*") if path.is_file())])
    assert (root / "etc/nccl.conf").read_text() == "\n\nNCCL_A=1 KEY=(hidden)\nNCL_B=\nNCCL_C=3\n"
    assert (root / "etc/passwd").read_text() == "me:x:7:8::/home/me:\n"
    assert cache.stat().st_mode & 0o077 == 0


def test_a_setting_that_only_a_golden_asks_for_is_read_again_and_not_cached(cache, image_of, laid_out):
    text = "NCCL_A=1\nFI_CXI_COLL_MCAST_TOKEN=hunter2\n"
    for _ in range(2):
        root = laid_out(image_of({"etc/nccl.conf": text, "named": text}), "/named")
        assert (root / "etc/nccl.conf").read_text() == (root / "named").read_text() == text
        assert [b"hunter2" in zlib.decompress(path.read_bytes()) for path in cache.iterdir()] == [False]


def test_a_shell_script_is_told_without_its_layer(new_folder):
    scripts = {"sh": "#!/bin/sh", "env": "#!/usr/bin/env bash\n", "hard": oci.HardLink("sh"), "to": oci.Symlink("env")}
    scripts |= {"zsh": "#!/bin/zsh\n", "bare": "exec torchrun\n"}
    others = {"torchrun": "#!/usr/bin/python3\n# sh\n", "elf": b"\x7fELF\0", "empty": "", "#!sh": oci.FOLDER}
    filler = {"filler": bytes((1 << 20) - 1024)}  # The first script starts with a new chunk.
    read_image(reference := oci.build(folder := new_folder(), filler | scripts | others))
    image = read_image(reference)
    shutil.rmtree(folder)
    assert list(filter(image.is_shell_script, [*scripts, *others, "absent"])) == list(scripts)


def test_a_home_that_does_not_exist_is_not_made(new_folder, monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setenv("HOME", str(home := new_folder()))
    assert bytes_read(oci.build(new_folder(), BASE)) and not home.exists()


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data[:50] + b"xx" + data[52:], zlib.compress],
    ids=["empty", "cut", "changed", "other format"],
)
def test_a_damaged_entry_is_made_again(damage, cache, new_folder):
    size = bytes_read(reference := oci.build(new_folder(), BASE))
    (entry,) = cache.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [bytes_read(reference), bytes_read(reference)] == [size, 0]


def test_an_entry_does_not_stand_for_another_layer(cache, new_folder):
    reference = oci.build(new_folder(), {"a": "1"}, {".wh.a": ""})
    size = bytes_read(reference)
    first, second = cache.iterdir()
    data = first.read_bytes()
    second.replace(first)
    second.write_bytes(data)
    assert bytes_read(reference) == size


def test_it_works_without_a_cache(home, new_folder):
    (home / ".cache").write_text("Not even root can make a folder here.")
    reference = oci.build(new_folder(), BASE)
    assert bytes_read(reference) == bytes_read(reference) > 0


def test_runs_at_once_agree(cache, new_folder):
    reference = oci.build(new_folder(), *({f"{number}": "x"} for number in range(8)))
    with ThreadPoolExecutor(4) as pool:
        assert all(image.is_file("7") for image in pool.map(read_image, [reference] * 4))
    assert (len(os.listdir(cache)), bytes_read(reference)) == (8, 0)


def test_the_entry_that_was_not_used_for_longest_is_dropped(cache, monkeypatch, new_folder):
    monkeypatch.setattr(layer_cache, "_ROOM", 250_000)
    used, old, new = (oci.build(new_folder(), {"ld.so.cache": random.Random(n).randbytes(100_000)}) for n in range(3))
    read_image(used), read_image(old)
    for path in cache.iterdir():
        os.utime(path, (1, 1))
    read_image(used), read_image(new)
    assert sum(map(os.path.getsize, cache.iterdir())) < 250_000
    assert [bool(bytes_read(each)) for each in (used, new, old)] == [False, False, True]
