import pytest

from tests.rig.certificates import make_certificate, server_context
from tests.rig.cli import ENV, configcheck
from tests.rig.proxies import web_server
from tests.rig.snapshots import node

PAGES = {
    "/bucket/base.yaml": b"facts: {gpuCount: 8}",
    "/bucket/pool.yaml": b"extends: base.yaml",
    "/bucket/big.yaml": b"#" * 3_000_000,
}


@pytest.fixture
def https(tmp_path):
    certificate, key = make_certificate(tmp_path)
    with web_server(
        PAGES | {"/bucket/local.yaml": b"extends: /etc/passwd"}, server_context(certificate, key)
    ) as server:
        yield server.url, {"SSL_CERT_FILE": certificate}


def test_https_with_a_relative_extends(https):
    url, trust = https
    assert "gpuCount: '8'" in configcheck("golden", "show", f"{url}/bucket/pool.yaml", env=trust).out


@pytest.mark.parametrize(
    ("path", "cause"), [("none.yaml?token=s3cret", "HTTP 404"), ("big.yaml", "too large"), ("local.yaml", "HTTP 404")]
)
def test_https_errors(https, path, cause):
    url, trust = https
    result = configcheck("golden", "show", f"{url}/bucket/{path}", env=trust)
    assert (result.code, cause in result.err, "s3cret" in result.err) == (2, True, False)


def test_an_untrusted_or_plain_server_is_refused(https):
    assert "CERTIFICATE_VERIFY_FAILED" in configcheck("golden", "show", f"{https[0]}/bucket/base.yaml").err
    assert "must start with https://" in configcheck("golden", "show", https[0].replace("https", "http")).err


def test_bucket_as_a_public_object(https):
    url, trust = https
    assert (
        configcheck("golden", "validate", "gs://bucket/pool.yaml", env=trust | {"STORAGE_EMULATOR_HOST": url}).code == 0
    )


def test_bucket_through_gcloud(write):
    gcloud = write('#!/bin/sh\n[ "$*" = "storage cat gs://b/g.json" ] && echo "facts: {gpuCount: 8}"', "bin/gcloud")
    gcloud.chmod(0o755)
    assert (
        configcheck("golden", "validate", "gs://b/g.json", env={"PATH": f"{gcloud.parent}:{ENV['PATH']}"}).out
        == "g: valid, 1 check\n"
    )


def test_config_map(cluster, kube):
    data = {"base.yaml": "facts: {gpuCount: 8}", "a.yaml": "extends: base.yaml\nmatch: {pool: a}", "README.md": "*"}
    cluster.api("POST", "/api/v1/namespaces/default/configmaps", {"metadata": {"name": "goldens"}, "data": data})
    assert kube("golden", "validate", "configmap:default/goldens").out == "a: valid, 1 check\nbase: valid, 1 check\n"
    assert "no such ConfigMap" in kube("golden", "validate", "configmap:default/none").err


def test_a_directory_picks_by_match_and_an_unmatched_node_is_unknown(write, stored):
    write("match: {pool: a}\nfacts: {gpuCount: 8}", "goldens/a.yaml")
    folder = write("match: {pool: a, size: small}\nfacts: {gpuCount: 4}", "goldens/small.YML").parent
    result = stored(
        node("a", labels={"pool": "a"}), node("s", labels={"pool": "a", "size": "small"}), node("x"), golden=folder
    )
    assert [(entry["golden"], entry["verdict"]) for entry in result.json["nodes"]] == [
        ("a", "pass"),
        ("small", "drift"),
        (None, "unknown"),
    ]
    write("match: {pool: a}\nfacts: {gpuCount: 2}", "goldens/twin.yaml")
    assert "both match" in stored(node("a", labels={"pool": "a"}), golden=folder).err


def test_a_misspelt_built_in_gets_a_suggestion():
    assert 'did you mean "a3-megagpu-8g"?' in configcheck("golden", "show", "a3-megagpu").err


def test_one_file_is_narrowed_by_its_own_match_only(stored):
    other = node("a", labels={"node.kubernetes.io/instance-type": "other"})
    own = "match: {node.kubernetes.io/instance-type: mine}\nfacts: {gpuCount: 8}"
    assert [stored(target, golden=own).code for target in (other, node("unlabelled"))] == [2, 0]
    assert stored(other, golden="extends: a3-highgpu-8g").code == 0
