"""Against Debian's registry, with images from buildah. A small server plays the faults that it does not have."""

import json
import os
import random
import shutil
import time
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest

from configcheck.images import connection, logins
from configcheck.images.image import read_image
from configcheck.images.reference import remote_of, shown
from tests.rig import oci, roots, tools
from tests.rig.certificates import make_certificate
from tests.rig.image import buildah_in
from tests.rig.registry import AUTH, HTPASSWD, IDENTITY_TOKEN, PASSWORD, USER, registry, server, token_issuer

DIGEST = "sha256:" + "a" * 64
NOISE = random.Random(0).randbytes(3 << 20)


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """One storage behind three registries. Each image has two layers, and the second deletes a file."""
    tools.need_root()
    folder = tmp_path_factory.mktemp("registries")
    storage, tls, buildah = folder / "blobs", make_certificate(folder), buildah_in(folder)
    (folder / "htpasswd").write_text(HTPASSWD)
    with ExitStack() as stack:
        realm = f"http://{stack.enter_context(server(token_issuer(*tls)))}/token"
        token = {"realm": realm, "service": "registry", "issuer": "test", "rootcertbundle": str(tls[0])}
        basic = {"realm": "test", "path": str(folder / "htpasswd")}
        hosts = SimpleNamespace(
            open=stack.enter_context(registry(storage)),
            basic=stack.enter_context(registry(storage, tls, {"htpasswd": basic})),
            token=stack.enter_context(registry(storage, auth={"token": token})),
            certificate=tls[0],
            tls=tls,
            folder=folder,
        )
        buildah("manifest", "create", "both")
        for name in "arm64", "amd64":
            files = roots.fill(folder / name, {"files": {"name": name, "gone": ""}, "nccl": {"libnccl.so.2": "2.27.3"}})
            buildah("add", container := buildah("from", "scratch"), files, "/")
            buildah("config", "--arch", name, "--env", "NCCL_PROTO=LL", container)
            container = buildah("from", "--pull-never", buildah("commit", "-q", "--rm", container))
            mounted = buildah("mount", container)
            os.unlink(f"{mounted}/gone")
            # Images made in one second would share this layer, and buildah would reuse its zstd form for Docker's.
            os.mkdir(f"{mounted}/only-in-{name}")
            buildah("commit", "-q", "--rm", container, name)
            buildah("manifest", "add", "both", f"containers-storage:localhost/{name}")
        push, to = ["push", "-q", "--tls-verify=false"], f"docker://{hosts.open}"
        buildah(*push, "--compression-format=zstd", "amd64", f"{to}/zstd:v7")
        buildah(*push, "--format=v2s2", "arm64", f"{to}/public/docker:v7")
        buildah("manifest", *push, "--all", "both", f"{to}/ml/train:v7")
        for form in "oci", "oci-archive", "docker-archive":
            buildah(*push, "amd64", f"{form}:{folder}/{form}")
        yield hosts


@pytest.fixture
def configure(home):
    return lambda **config: (home / ".docker/config.json").write_text(json.dumps(config))


@pytest.fixture
def helper(tmp_path, monkeypatch):
    def install(script):
        roots.fill(tmp_path, {"files": {"bin/docker-credential-test": f"#!/bin/sh\n{script}\n"}})
        monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")

    return install


def assert_whole(image, architecture="amd64"):
    assert (image.read("/name").decode(), image.is_file("/gone")) == (architecture, False)
    assert (image.env["NCCL_PROTO"], image.architecture) == ("LL", architecture)
    assert image.library("/libnccl.so.2").strings == ("NCCL version 2.27.3+cuda12.2",)


def test_indexes_tags_digests_gzip_and_zstd_are_read(real):
    assert_whole(read_image(f"{real.open}/zstd:v7"))
    assert_whole(read_image(f"docker://{real.open}/public/docker:v7", "amd64"), "arm64")
    assert_whole(image := read_image(f"{real.open}/ml/train:v7", "arm64"), "arm64")
    assert sorted(image.architectures) == ["amd64", "arm64"]
    assert_whole(read_image(f"{real.open}/ml/train:other@{image.digest}"), "arm64")
    starts = {path.read_bytes()[:2] for path in real.folder.glob("blobs/**/data")}
    assert {b"\x1f\x8b", b"\x28\xb5"} < starts


@pytest.mark.parametrize("form", ["oci", "oci-archive", "docker-archive"])
def test_the_files_that_buildah_writes_are_read(form, real):
    assert_whole(read_image(f"{form}:{real.folder}/{form}"))


def test_a_wrong_tag_or_port_is_told(real, refusal):
    assert "does not have it (HTTP 404)" in refusal(f"{real.open}/ml/train")
    assert "Connection refused" in refusal(f"127.0.0.1:{tools.free_port()}/ml/train")


def test_tls_with_a_private_ca_and_a_password(real, home, configure, refusal, monkeypatch):
    reference, folder = f"{real.basic}/ml/train:v7", home / ".docker/certs.d" / real.basic
    assert f"is not trusted: self-signed certificate. Put its CA in {folder}/ca.crt" in refusal(reference)
    with monkeypatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(real.certificate))
        assert f"none was found (HTTP 401). Check the image's name, and run: docker login {real.basic}" in refusal(
            reference
        )
    folder.mkdir(parents=True)
    shutil.copy(real.certificate, folder / "ca.crt")
    (home / ".netrc").write_text("default login other password wrong\n")
    configure(auths={f"https://{real.basic}/v1/": {"auth": AUTH}})
    assert_whole(read_image(reference))


@pytest.mark.slow
def test_a_client_certificate_is_sent(real, home, refusal):
    with registry(real.folder / "blobs", real.tls, client_ca=real.certificate) as host:
        (folder := home / ".docker/certs.d" / host).mkdir(parents=True)
        shutil.copy(real.certificate, folder / "ca.crt")
        assert "cannot read from" in refusal(f"{host}/ml/train:v7")
        for source, name in zip(real.tls, ("client.cert", "client.key"), strict=True):
            shutil.copy(source, folder / name)
        assert_whole(read_image(f"{host}/ml/train:v7"))


def test_a_proxy_is_used_but_not_for_this_machine(real, monkeypatch, refusal):
    asked = []
    with server(lambda request: asked.append(request.path) or (403, {}, b"")) as proxy:
        for name in "HTTPS_PROXY", "HTTP_PROXY":
            monkeypatch.setenv(name, f"http://me:hunter2@{proxy}")
        assert_whole(read_image(f"{real.open}/zstd:v7"))
        assert asked == []
        monkeypatch.setattr(connection, "is_loopback", lambda url: False)
        assert "the proxy" in (message := refusal(f"{real.open}/zstd:v7"))
    assert asked == [real.open] and "hunter" not in message


RIGHT, WRONG = {"auth": AUTH}, {"username": "other", "password": "other"}


@pytest.mark.parametrize(
    ("host", "config"),
    [
        ("docker.io", {"auths": {"https://index.docker.io/v1/": RIGHT}}),
        ("r.example", {"auths": {"r.example": RIGHT, "https://r.example": WRONG}}),
        ("r.example", {"auths": {"r.example/v2/": RIGHT, "r.example:5000": WRONG}}),
        ("r.example", {"auths": {"r.example/m": WRONG, "r.example": WRONG, "r.example/ml": RIGHT}}),
        ("r.example", {"auths": {"r.example/web": WRONG, "r.example": RIGHT}, "credHelpers": None}),
        ("r.example", {"auths": {"r.example": RIGHT}, "credsStore": "absent", "credHelpers": {"r.example": ""}}),
        ("r.example", {"Auths": {"R.example": {"Username": USER, "Password": PASSWORD, "auth": None}}}),
    ],
)
def test_the_login_that_fits_best_is_found(host, config, configure):
    configure(**config)
    assert logins.login_for(host, "ml/train").secret == PASSWORD


def test_logins_are_found_in_podmans_file_and_in_a_variable(home, configure, monkeypatch):
    configure(auths={"r.example/web": WRONG, "other.example": WRONG})
    assert logins.login_for("r.example", "ml/train") is None
    roots.fill(home, {"files": {".config/containers/auth.json": json.dumps({"auths": {"r.example": RIGHT}})}})
    monkeypatch.setenv("DOCKER_AUTH_CONFIG", json.dumps({"auths": {"other.example": RIGHT}}))
    assert {logins.login_for(host, "ml/train").secret for host in ("r.example", "other.example")} == {PASSWORD}


def test_a_config_file_that_cannot_be_read_stops_only_a_private_image(real, home, refusal):
    (home / ".docker/config.json").mkdir()  # What `docker run -v` makes of a file that is missing.
    assert_whole(read_image(f"{real.token}/public/docker:v7"), "arm64")
    assert "needs a login, but" in refusal(f"{real.token}/ml/train:v7")


def test_a_public_image_needs_no_login_for_its_token(real, refusal):
    assert_whole(read_image(f"{real.token}/public/docker:v7"), "arm64")
    assert "needs a login" in refusal(f"{real.token}/ml/train:v7")


@pytest.mark.parametrize(
    "entry",
    [{"auth": AUTH}, {"auth": AUTH, "identitytoken": ""}, {"auth": "", "identitytoken": IDENTITY_TOKEN}],
    ids=["password", "empty identity token", "identity token"],
)
def test_a_login_gets_a_token(entry, real, configure):
    configure(auths={"other.example": {"auth": "not base64"}, real.token: entry})
    assert_whole(read_image(f"{real.token}/ml/train:v7"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("variable", "value"), [("DOCKER_CONFIG", "."), ("REGISTRY_AUTH_FILE", "config.json")])
@pytest.mark.slow
def test_variables_name_another_config_file(variable, value, encoding, real, write, monkeypatch):
    text = json.dumps({"auths": {real.token: {"username": USER, "password": PASSWORD}}})
    monkeypatch.setenv(variable, str(write(text.encode(encoding), "config.json").parent / value))
    assert_whole(read_image(f"{real.token}/ml/train:v7"))


@pytest.mark.parametrize(("user", "secret"), [(USER, PASSWORD), ("<token>", IDENTITY_TOKEN)])
def test_a_credential_helper_gives_the_login(user, secret, real, configure, helper):
    answer = json.dumps({"Username": user, "Secret": secret})
    helper(f"[ \"$1 $(cat)\" = 'get {real.token}' ] && echo '{answer}'")
    for config in {"credsStore": "test"}, {"credsStore": "other", "credHelpers": {real.token: "test"}}:
        configure(**config)
        assert_whole(read_image(f"{real.token}/ml/train:v7"))


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("""echo '{"Username": "me", "Secret": "hunter4"}'""", "refused the login from docker-credential-test"),
        ("echo credentials not found in native keychain; exit 1", "needs a login"),
        ("echo hunter4; echo hunter4 >&2; exit 3", "it exited with 3"),
        ("echo hunter4", "its answer is not valid"),
        ("sleep 30", "no answer"),
        (None, "cannot run docker-credential-test"),
    ],
)
@pytest.mark.slow
def test_a_failed_login_is_told_without_its_secret(script, cause, real, configure, helper, refusal, monkeypatch, capfd):
    monkeypatch.setattr(logins, "_HELPER_SECONDS", 0.2 if cause == "no answer" else 60)
    configure(credsStore="test")
    if script:
        helper(script)
    assert cause in (message := refusal(f"{real.token}/ml/train:v7"))
    assert "hunter" not in message + "".join(capfd.readouterr())


def test_a_public_image_is_read_though_the_helper_is_not_installed(real, configure):
    configure(credsStore="test")
    assert_whole(read_image(f"{real.token}/public/docker:v7"), "arm64")


@pytest.mark.parametrize("text", ["{hunter2", '{"auths": ["hunter2"]}', '{"auths": {"HOST": {"auth": "hunter2"}}}'])
def test_a_damaged_config_file_is_named(text, real, home, refusal):
    (home / ".docker/config.json").write_text(text.replace("HOST", real.token))
    assert "config.json is not a valid Docker config" in (message := refusal(f"{real.token}/ml/train:v7"))
    assert "hunter" not in message


@pytest.fixture
def faulty(new_folder):
    """Serves one image. `fault` gets each request and the right body, and returns an answer if it has another."""
    layout = oci.Layout(new_folder())
    manifest = layout.image({"noise": NOISE, "a": "1"}, pack=bytes)

    @contextmanager
    def serve(fault):
        def answer(request):
            name = request.path.rpartition("/")[2].partition("?")[0]
            body = layout.path({"digest": name} if ":" in name else manifest).read_bytes()
            return fault(request, body) or (200, {}, body)

        with server(answer) as host:
            yield f"{host}/train"

    return serve


def test_a_login_does_not_follow_a_redirect(faulty, configure):
    seen = []

    def redirect(request, _):
        if request.headers["Authorization"] != f"Basic {AUTH}":
            return 401, {"WWW-Authenticate": 'Basic realm="x"'}, b""
        return "/blobs/" in request.path and (307, {"Location": f"http://{bucket}{request.path}"}, b"")

    with faulty(lambda request, _: seen.append(request.headers["Authorization"])) as bucket, faulty(redirect) as name:
        configure(auths={name.partition("/")[0]: {"auth": AUTH}})
        assert read_image(name).is_file("a")
    assert seen == [None, None]


def test_a_token_that_has_expired_is_renewed(faulty):
    tokens = []

    def one_use_each(request, _):
        if request.path.startswith("/token"):
            tokens.append(f"t{len(tokens)}")
            return 200, {}, json.dumps({"token": tokens[-1]}).encode()
        if not tokens or request.headers["Authorization"] != f"Bearer {tokens[-1]}":
            return 401, {"WWW-Authenticate": f'Bearer realm="http://{request.headers["Host"]}/token"'}, b""
        tokens[-1] = "used"
        return None

    with faulty(one_use_each) as name:
        assert read_image(name).read("a") == b"1"
    assert tokens == ["used"] * 4


@pytest.mark.parametrize("ranges", [True, False])
def test_a_layer_goes_on_after_its_connection_breaks(ranges, faulty):
    starts = []

    def breaks_once(request, body):
        if len(body) < len(NOISE):
            return None
        starts.append(start := int((request.headers["Range"] or "bytes=0-")[6:-1]))
        if len(starts) == 1:
            return 200, {"Content-Length": len(body)}, body[:1_500_000]
        return ranges and (206, {}, body[start:])

    with faulty(breaks_once) as name:
        assert read_image(name).is_file("a")
    assert len(starts) == 2 and starts[1] >= 1 << 20


def for_the_layer(change):
    return lambda request, body: len(body) > len(NOISE) and (200, {}, change(body))


def challenge(realm, answer=b""):
    def fault(request, _):
        header = {"WWW-Authenticate": f'Bearer realm="{realm.format(request.headers["Host"])}"'}
        return (200, {}, answer) if request.path.startswith("/token") else (401, header, b"")

    return fault


FAULTS = {
    "changed layer": (for_the_layer(lambda body: body.replace(NOISE[:9], bytes(9))), "does not match its digest"),
    "longer layer": (for_the_layer(lambda body: body + bytes(512)), "cut or damaged"),
    "web page": (lambda *_: (200, {}, b"<html>"), "its manifest is not valid"),
    "huge manifest": (lambda *_: (200, {}, bytes(5 << 20)), "the limit is 4 MiB"),
    "rate": (lambda *_: (429, {"Retry-After": 3600}, b""), "limits the rate"),
    "down": (lambda *_: (503, {}, b""), "answered HTTP 503"),
    "loop": (lambda *_: (302, {"Location": "/v2/x?signature=hunter2"}, b""), "TooManyRedirects"),
    "silent": (lambda *_: time.sleep(3), "does not answer in time"),
    "no token": (challenge("http://{}/token", b"[]"), "gave no valid token"),
    "huge token": (challenge("http://{}/token", bytes(5 << 20)), "the limit is 4 MiB"),
    "no token server": (challenge(""), "does not use HTTPS"),
}


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_fault_of_the_registry_is_told(fault, cause, faulty, refusal, monkeypatch):
    monkeypatch.setattr(connection._RETRY, "backoff_factor", 0)
    with faulty(fault) as name:
        assert cause in (message := refusal(name, timeout=1 if "in time" in cause else 60))
    assert "hunter" not in message


def test_a_manifest_must_match_the_digest_that_named_it(refusal):
    with server(lambda _: (200, {}, b"{}")) as host:
        assert "does not match its digest" in refusal(f"{host}/train@{DIGEST}")


def test_plain_http_is_only_for_this_machine(faulty, refusal, monkeypatch):
    monkeypatch.setattr("configcheck.images.registry.is_loopback", lambda url: False)
    with faulty(lambda *_: None) as name:
        assert "does not speak HTTPS" in refusal(name)


@pytest.mark.parametrize(
    ("reference", "remote"),
    [
        ("ubuntu", ("docker.io", "library/ubuntu", "latest")),
        ("ubuntu:22.04", ("docker.io", "library/ubuntu", "22.04")),
        ("index.docker.io/ml/train_x", ("docker.io", "ml/train_x", "latest")),
        ("ml/a/b:V7", ("docker.io", "ml/a/b", "V7")),
        ("localhost/train", ("localhost", "train", "latest")),
        (f"[::1]:5000/train:v7@{DIGEST}", ("[::1]:5000", "train", DIGEST)),
        ("registry.example/train:v7\r\n", ("registry.example", "train", "v7")),
    ],
)
def test_names_mean_what_they_mean_to_docker(reference, remote):
    assert remote_of(reference) == remote


@pytest.mark.parametrize(
    "reference",
    ["", "Train", "a:", "a@sha256:1", "localhost/a/../b", "https://localhost/a", "me:hunter2@localhost/a", "a" * 9999],
)
def test_a_wrong_name_is_refused_and_shows_no_login(reference, refusal):
    assert "not an image's name" in (message := refusal(reference))
    assert "hunter" not in message and len(message) < 700


def test_a_name_after_docker_is_never_taken_for_a_file(write, monkeypatch):
    monkeypatch.chdir(write("", "train").parent)
    assert remote_of("docker://train").repository == "library/train"


def test_a_digest_is_shown_and_a_login_is_not():
    assert shown(f"me:hunter2@localhost/a@{DIGEST}\x1b") == f"localhost/a@{DIGEST}\\x1b"
