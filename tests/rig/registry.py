"""Debian's docker-registry on loopback, and small servers that stand beside or before it."""

import base64
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from tests.rig import tools

USER, PASSWORD, IDENTITY_TOKEN = "me", "hunter2", "hunter3"
AUTH = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
HTPASSWD = "me:$2b$04$Kq/DPyS5Tvx/8cdy/3gIxOW7QqqaNvEZg9OJW.2lqm9CdebSpZZFm\n"


@contextmanager
def registry(storage, tls=None, auth=None, client_ca=None):
    """Yields its host and port. Several can serve one storage."""
    host = f"127.0.0.1:{(port := tools.free_port())}"
    http = {"addr": host} | ({"tls": {"certificate": str(tls[0]), "key": str(tls[1])}} if tls else {})
    if client_ca:
        http["tls"]["clientcas"] = [str(client_ca)]
    config = {"version": "0.1", "storage": {"filesystem": {"rootdirectory": str(storage)}}, "http": http}
    (path := storage.parent / f"{port}.json").write_text(json.dumps(config | ({"auth": auth} if auth else {})))
    with tools.running([tools.program("docker-registry"), "serve", path], path.with_suffix(".log")):
        tools.wait_for(lambda: tools.listens(port))
        yield host


@contextmanager
def server(answer):
    """`answer` gets each request and returns its status, headers and body, or None if it has answered itself."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if reply := answer(self):
                status, headers, body = reply
                self.send_response(status)
                for name, value in ({"Content-Length": len(body)} | headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

        do_POST = do_CONNECT = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        listener.handle_error = lambda *_: None
        threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"127.0.0.1:{listener.server_port}"
        finally:
            listener.shutdown()


def token_issuer(certificate, key):
    """An `answer` that signs tokens for USER, and for anyone if the repository's name starts with "public"."""
    signer = serialization.load_pem_private_key(key.read_bytes(), None)
    header = {"typ": "JWT", "alg": "ES256", "x5c": ["".join(certificate.read_text().splitlines()[1:-1])]}

    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    def answer(request):
        body = request.rfile.read(int(request.headers["Content-Length"] or 0)).decode()
        asked = parse_qs(body or urlsplit(request.path).query)
        known = request.headers["Authorization"] == f"Basic {AUTH}" or asked.get("refresh_token") == [IDENTITY_TOKEN]
        if not known and (body or request.headers["Authorization"]):
            return 401, {}, b""
        name, now = asked["scope"][0].split(":")[1], int(time.time())
        access = [{"type": "repository", "name": name, "actions": ["pull"]}]
        claims = {"iss": "test", "aud": asked["service"][0], "nbf": now, "exp": now + 300}
        claims["access"] = access if known or name.startswith("public") else []
        signed = b".".join(encoded(json.dumps(part).encode()) for part in (header, claims))
        numbers = utils.decode_dss_signature(signer.sign(signed, ec.ECDSA(hashes.SHA256())))
        token = signed + b"." + encoded(b"".join(number.to_bytes(32) for number in numbers))
        return 200, {}, json.dumps({"access_token" if body else "token": token.decode()}).encode()

    return answer
