"""A cluster whose CA lacks the extensions that Python 3.13 asks for."""

import json
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
import urllib3

from remediator.cluster.client import ApiError, Client


class Answer(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"metadata": {"name": "kube-system", "uid": "old"}}')


@pytest.fixture
def port(tmp_path, monkeypatch):
    def certificate(name, *more):
        command = ["openssl", "req", "-x509", "-nodes", "-subj", f"/CN={name}", "-newkey", "ec"]
        command += ["-pkeyopt", "ec_paramgen_curve:P-256"]
        command += ["-keyout", f"{name}.key", "-out", f"{name}.crt", *more]
        subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)

    certificate("ca")
    certificate("stranger")
    certificate(
        "api", "-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1"
    )
    monkeypatch.setattr(urllib3.util.ssl_, "sys", SimpleNamespace(version_info=(3, 13)))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "api.crt", tmp_path / "api.key")
    with HTTPServer(("127.0.0.1", 0), Answer) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server.server_port
        server.shutdown()


def client_of(folder, port, authority="ca", **more):
    cluster = {"server": f"https://127.0.0.1:{port}", **more}
    cluster["certificate-authority"] = str(folder / f"{authority}.crt")
    config = {
        "current-context": "x",
        "contexts": [{"name": "x", "context": {"cluster": "x", "user": "x"}}],
        "clusters": [{"name": "x", "cluster": cluster}],
        "users": [{"name": "x", "user": {"token": "t"}}],
    }
    (folder / "config").write_text(json.dumps(config))
    return Client(str(folder / "config"), None)


def test_it_is_accepted_where_urllib3_alone_refuses_it(tmp_path, port):
    with (
        urllib3.PoolManager(ca_certs=str(tmp_path / "ca.crt"), retries=False) as strict,
        pytest.raises(urllib3.exceptions.SSLError),
    ):
        strict.request("GET", f"https://127.0.0.1:{port}/")

    assert client_of(tmp_path, port).cluster_id() == "old"


@pytest.mark.parametrize("wrong", [{"authority": "stranger"}, {"tls-server-name": "other"}])
def test_the_chain_and_the_name_are_still_checked(tmp_path, port, wrong):
    with pytest.raises(ApiError, match="verify failed"):
        client_of(tmp_path, port, **wrong).cluster_id()
