"""How layers add up, and what happens to a damaged one."""

import gzip
import io
import json
import os
import random
import subprocess
import tarfile

import pytest

from configcheck.errors import ConfigcheckError
from configcheck.images import limits
from configcheck.images.image import read_image
from tests.rig import oci, tools
from tests.rig.oci import FOLDER, HardLink, Symlink

NOISE = random.Random(0).randbytes(3 << 20)
USRMERGE = {"usr/lib/a": "1", "lib": Symlink("usr/lib")}
CASES = {
    "replaced": ([{"a": "1"}, {"./a": "2"}], {"a": "2"}),
    "twice in one layer": ([{"a": "1", "./a": "2"}], {"a": "2"}),
    "whiteout": ([{"d/a": "1", "d/b": "2"}, {"d/.wh.a": ""}], {"d/a": None, "d/b": "2", "d/.wh.a": None}),
    "whiteout of a folder": ([{"d/e/a": "1"}, {".wh.d": ""}, {"d/e/b": "2"}], {"d/e/a": None, "d/e/b": "2"}),
    "whiteout in its own layer": ([{"a": "1"}, {"a": "2", ".wh.a": ""}], {"a": "2"}),
    "whiteout of a link": ([USRMERGE, {".wh.lib": ""}], {"lib/a": None, "usr/lib/a": "1"}),
    "opaque": ([{"d/a": "1", "e": "3"}, {"d/.wh..wh..opq": "", "d/b": "2"}], {"d/a": None, "d/b": "2", "e": "3"}),
    "opaque comes last": ([{"d/e/a": "1"}, {"d/e/b": "2", "d/.wh..wh..opq": ""}], {"d/e/a": None, "d/e/b": "2"}),
    "folder again": ([{"d/a": "1"}, {"d": FOLDER}], {"d/a": "1"}),
    "file over a folder": ([{"d/a": "1"}, {"d": "2"}], {"d/a": None, "d": "2"}),
    "folder over a file": ([{"d": "2"}, {"d/a": "1"}], {"d/a": "1", "d": None}),
    "through a link": ([USRMERGE, {"lib/b": "2", "lib/.wh.a": ""}], {"usr/lib/b": "2", "lib/a": None}),
    "folder over a link": ([USRMERGE, {"lib": FOLDER, "lib/.wh..wh..opq": ""}], {"lib/a": None, "usr/lib/a": "1"}),
    "link over a folder": ([{"lib/b": "2", **USRMERGE, "lib/c": "3"}], {"lib/b": None, "usr/lib/c": "3"}),
    "dots after a link": ([USRMERGE, {"usr/b": "2", "b": "3"}], {"lib/../b": "2", "../../b": "3", "b/": None}),
    "hard link": ([{"a": "1"}, {"b": HardLink("./a")}, {"a": "2"}], {"a": "2", "b": "1"}),
    "hard link outlives its file": ([{"a": "1", "b": HardLink("a")}, {".wh.a": ""}], {"a": None, "b": "1"}),
    "device over a file": ([{"a": "1"}, {"a": oci.Special(tarfile.CHRTYPE)}], {"a": None}),
    "long name": ([{"d" * 200 + "/é" * 30: "1"}], {"d" * 200 + "/é" * 30: "1"}),
    "hard link to a pipe": ([{"a": oci.Special(tarfile.FIFOTYPE), "b": HardLink("a")}], {"b": None}),
    "empty layers": ([{"a": "1"}, b"", bytes(1024), bytes(1024)], {"a": "1"}),
    "no end blocks": ([oci.tar_of({"a": "1"})[:1024]], {"a": "1"}),
}


@pytest.mark.parametrize(("layers", "expected"), CASES.values(), ids=CASES)
def test_layers_are_applied_in_order(layers, expected, image_of):
    image = image_of(*layers)
    assert {path: (data := image.read(path)) and data.decode() for path in expected} == expected


def test_a_large_file_is_there_but_is_not_read(image_of):
    image = image_of({"most": bytes(1 << 20), "more": bytes((1 << 20) + 1)})
    assert (len(image.read("most")), image.read("more"), image.is_file("more")) == (1 << 20, None, True)


def zstd(data):
    return subprocess.check_output([tools.program("zstd"), "-1c"], input=data)


def in_parts(pack, between=b""):
    return lambda data: between + pack(data[:700]) + between + pack(data[700:]) + between


@pytest.mark.parametrize(
    "pack",
    [bytes, zstd, in_parts(gzip.compress), in_parts(zstd, b"\x50\x2a\x4d\x18\x01\0\0\0x")],
    ids=["plain", "zstd", "estargz", "zstd:chunked"],
)
def test_each_packing_is_read(pack, image_of):
    assert image_of({"a": NOISE, "b": "2"}, pack=pack).read("b") == b"2"


def flipped(data, at=-20):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def with_header(**fields):
    entry = tarfile.TarInfo("a")
    for name, value in fields.items():
        setattr(entry, name, value)
    return entry.tobuf()


TAR = oci.tar_of({"liba.so": NOISE[:9000], "b": NOISE[:9000]})
BAD_LAYERS = {
    "cut gzip": (oci.packed(TAR)[:-600], "cannot be unpacked"),
    "damaged gzip": (flipped(oci.packed(TAR), 3000), "cannot be unpacked"),
    "cut in a library": (TAR[:3000], "cut or damaged"),
    "cut in another file": (TAR[:12000], "cut or damaged"),
    "cut in a header": (TAR[:9800], "cut or damaged"),
    "damaged header": (flipped(TAR, 9730), "cut or damaged"),
    "header of zeros": (TAR[:9728] + bytes(512) + TAR[10240:], "cut or damaged"),
    "first header of zeros": (bytes(512) + TAR[512:], "cut or damaged"),
    "not a tar file": (b"<html>", "not a tar file"),
    "huge header": (with_header(pax_headers={"comment": "x" * 200_000}), "the limit is 128 KiB"),
    "negative size": (with_header(pax_headers={"size": "-512"}), "damaged"),
    "huge file": (with_header(size=1 << 40), "too large when unpacked: the limit is 1 GiB"),
    "long name": (with_header(name="x" * 256), "a path is too long"),
    "deep path": (with_header(name="x/" * 200 + "x"), "too many folders: the limit is 128"),
    "zero in a name": (with_header(pax_headers={"path": "a\0b"}), "damaged"),
    "lost hard link": (oci.tar_of({"a": HardLink("../../etc/passwd")}), "a file that is not in the image"),
    "write into a loop": (oci.tar_of({"a": Symlink("a"), "a/b": ""}), "a loop of links"),
}


@pytest.mark.parametrize(("layer", "cause"), BAD_LAYERS.values(), ids=BAD_LAYERS)
def test_a_layer_that_was_built_wrong_is_refused(layer, cause, new_folder, refusal):
    reference = oci.build(new_folder(), {"fine": ""}, layer, pack=bytes)
    assert cause in refusal(reference)
    assert cause in refusal(reference)


@pytest.mark.parametrize(("limit", "value"), [("KEPT_BYTES", 1 << 20), ("SKELETON_FILES", 20)])
def test_hard_links_cannot_fill_the_disk(limit, value, monkeypatch, image_of, laid_out):
    monkeypatch.setattr(limits, limit, value)
    links = {f"{number}/ld.so.cache": HardLink("ld.so.cache") for number in range(20)}
    image = image_of({"ld.so.cache": bytes(100_000)} | links)
    with pytest.raises(ConfigcheckError, match="the limit is"):
        laid_out(image)


def test_cut_zstd_is_refused(new_folder, refusal):
    assert "cannot be unpacked" in refusal(oci.build(new_folder(), TAR, pack=lambda data: zstd(data)[:-3]))


@pytest.mark.parametrize(
    ("limit", "value", "layer", "cause"),
    [
        ("ENTRIES", 5, dict.fromkeys("abc", ""), "too many files: the limit is 5"),
        ("STEPS", 100, {"a": Symlink("./" * 100), "a/b": ""}, "take too long to follow: the limit is 100 steps"),
        ("LAYERS", 1, {}, "too many layers: the limit is 1"),
        ("GROWTH_ALLOWANCE", 0, bytes(8 << 20), "too large when unpacked"),
        ("KEPT_BYTES", 1 << 20, {"ld.so.cache": bytes(600_000)}, "the limit is 1 MiB"),
        ("LIBRARY_BYTES", 1 << 20, {"liba.so": NOISE}, "a library is too large"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_limits_hold(limit, value, layer, cause, monkeypatch, new_folder, refusal):
    monkeypatch.setattr(limits, limit, value)
    assert cause in refusal(oci.build(new_folder(), layer, layer, pack=gzip.compress))


@pytest.mark.parametrize("change", [flipped, lambda data: data[:-1], lambda data: data + b" ", None])
@pytest.mark.parametrize("cached", [False, True])
def test_every_blob_is_held_to_its_digest(change, cached, new_folder, refusal):
    reference = oci.build(folder := new_folder(), {"a": "1"}, pack=bytes)
    if cached:
        read_image(reference)
    for path in (folder / "blobs/sha256").iterdir():
        data = path.read_bytes()
        path.write_bytes(change(data)) if change else path.unlink()
        assert ("damaged" if change else "is missing") in refusal(reference)
        path.write_bytes(data)


def test_a_file_read_on_demand_is_checked_though_the_rest_of_its_layer_is_not_read(new_folder):
    image = read_image(oci.build(folder := new_folder(), {"a": "1", "noise": NOISE, "b": "exit 0"}, pack=bytes))
    blob = max((folder / "blobs/sha256").iterdir(), key=os.path.getsize)
    blob.write_bytes(blob.read_bytes().replace(b"exit 0", b"exit 1"))
    assert image.read("a") == b"1"
    with pytest.raises(ConfigcheckError, match="does not match its digest"):
        image.read("b")


def test_the_config_is_read_and_its_variables_are_not_shown(image_of):
    process = {"Entrypoint": ["/e"], "Cmd": None, "WorkingDir": "/w", "User": "7"}
    image = image_of({}, env={"TOKEN": "a=secret"}, **process)
    assert (image.entrypoint, image.command, image.workdir, image.user) == (("/e",), (), "/w", "7")
    assert image.env["TOKEN"] == "a=secret" and "secret" not in repr(image)


@pytest.mark.parametrize(("asked", "read"), [(None, "amd64"), ("arm64", "arm64"), ("s390x", "amd64")])
def test_an_index_gives_the_architecture_that_fits_best(asked, read, new_folder):
    layout = oci.Layout(new_folder())
    images = {name: layout.image({"name": name}, architecture=name) for name in ("arm64", "amd64")}
    attestation = layout.image() | {"platform": {"architecture": "unknown", "os": "unknown"}}
    image = read_image(layout.finish(layout.index(attestation, *images.values())), asked)
    assert (image.architecture, image.architectures) == (read, ("arm64", "amd64"))
    assert (image.read("name").decode(), image.digest) == (read, images[read]["digest"])


def test_an_image_of_another_architecture_is_read_as_it_is(new_folder):
    image = read_image(oci.build(new_folder(), {}, architecture="aarch64"), "amd64")
    assert (image.architecture, image.architectures) == ("arm64", ("arm64",))


def nested(layout):
    top = layout.image()
    for _ in range(5):
        top = layout.index(top)
    return [top]


def named(descriptor, name):
    return descriptor | {"annotations": {"org.opencontainers.image.ref.name": name}}


def chart(layout):
    config = layout.blob("", {}) | {"mediaType": "application/vnd.cncf.helm.config.v1+json"}
    return [layout.blob("manifest.v1+json", {"config": config})]


@pytest.mark.parametrize(
    ("manifests", "cause"),
    [
        (nested, "nested too deeply: the limit is 4"),
        (chart, "not a container image"),
        (lambda layout: [], "no image for Linux"),
        (lambda layout: [layout.blob("manifest.v1+json", b" " * (5 << 20))], "the limit is 4 MiB"),
        (lambda layout: [layout.blob("manifest.v1+json", b"[" * 100_000)], "its manifest is not valid"),
        (lambda layout: [layout.blob("manifest.v1+json", {"schemaVersion": 1})], "old schema 1"),
        (lambda layout: [{"digest": "sha256:../../index.json", "size": 1}], "index.json is not valid"),
        (lambda layout: [layout.manifest([], ["sha256:" + "0" * 64])], "lists 1 layers, but its manifest lists 0"),
        (lambda layout: [layout.image(), layout.image({})], "cannot be told apart"),
        (lambda layout: [named(layout.image(), "v1"), named(layout.image({}), "v2")], "several images: v1 and v2"),
    ],
)
def test_a_wrong_index_or_manifest_is_refused(manifests, cause, new_folder, refusal):
    layout = oci.Layout(new_folder())
    assert cause in refusal(layout.finish(*manifests(layout)))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_index_that_an_editor_saved_is_read(encoding, new_folder):
    reference = oci.build(folder := new_folder(), {"a": "1"})
    (folder / "index.json").write_text((folder / "index.json").read_text() + "\r\n", encoding)
    assert read_image(reference).is_file("a")


def test_a_name_picks_one_image_of_a_layout(new_folder, refusal):
    layout = oci.Layout(new_folder())
    reference = layout.finish(*(named(layout.image({"name": name}), name) for name in ("v1", "v11")))
    assert read_image(f"{reference}:v1").read("name") == b"v1"
    assert "It holds v1 and v11" in refusal(f"{reference}:1")


def saved(form, tars, change=bytes):
    """What `docker save` writes: before Docker 25, since then, and with containerd's store."""
    config = {"architecture": "amd64", "os": "linux", "rootfs": {"diff_ids": [oci.digest_of(tar) for tar in tars]}}
    config, files, names = json.dumps(config).encode(), {}, []
    for number, tar in enumerate(tars):
        data = change(oci.packed(tar) if form == "containerd" else tar)
        names.append(f"{number}/layer.tar" if form == "old" else f"blobs/sha256/{oci.digest_of(data)[7:]}")
        files[names[-1]] = (
            Symlink(f"../{tars.index(tar)}/layer.tar") if form == "old" and tar in tars[:number] else data
        )
    name = f"{oci.digest_of(config)[7:]}.json" if form == "old" else f"blobs/sha256/{oci.digest_of(config)[7:]}"
    manifest = [{"Config": name, "RepoTags": ["train:v7"], "Layers": names}]
    index = {} if form == "old" else {"index.json": "{}"}
    return oci.tar_of(files | index | {name: config, "manifest.json": json.dumps(manifest)})


@pytest.mark.parametrize("form", ["old", "new", "containerd"])
@pytest.mark.parametrize("pack", [bytes, oci.packed])
def test_what_docker_save_writes_is_read(form, pack, write, refusal):
    first, second = oci.tar_of({"a": "1", "noise": NOISE}), oci.tar_of({"noise": NOISE[1:], "a": "2", "b": "3"})
    damaged = write(pack(saved(form, [first], lambda data: flipped(data, 600))))
    assert "damaged" in refusal(f"docker-archive:{damaged}")
    data = pack(saved(form, [first, second, first]))
    assert "cut or damaged" in refusal(f"docker-archive:{write(data[:-100_000])}")
    for name in "", ":train:v7":
        image = read_image(f"docker-archive:{write(data)}{name}")
        assert (image.read("b"), image.read("a")) == (b"3", b"1")


def test_an_oci_archive_is_read(new_folder, write):
    oci.build(folder := new_folder(), {"a": "1"})
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as tar:
        tar.add(folder, ".")
    assert read_image(f"oci-archive:{write(data.getvalue())}").read("a") == b"1"


def test_a_wrong_path_says_what_to_write(tmp_path, write, refusal):
    file = write(oci.tar_of({"etc/passwd": ""}))
    os.mkfifo(tmp_path / "pipe")
    assert "name it as oci-archive:FILE" in refusal(f"oci:{file}")
    assert "name it as oci:DIR" in refusal(f"oci-archive:{tmp_path}")
    assert "no such folder" in refusal(f"oci:{tmp_path}/none")
    assert "it is a pipe" in refusal(f"docker-archive:{tmp_path}/pipe")
    assert "it holds no image" in refusal(f"docker-archive:{file}")
    assert "Put oci: before a folder" in refusal(str(file))
