"""Our small gRPC client, against Go's server and against servers that misbehave."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from h2.config import H2Configuration
from h2.connection import H2Connection

from exporter.paths import HostPaths
from exporter.sources import podresources
from exporter.sources.reading import Unreadable
from exporter.sources.unary_grpc import CallFailed, Channel
from tests.lab import programs
from tests.lab.processes import Daemon, free_port
from tests.standins.kubelet_files import KubeletFiles


def call(serve, seconds=60):
    ours, theirs = socket.socketpair()
    with ours, theirs, ThreadPoolExecutor(1) as pool:
        pool.submit(serve, theirs)
        return Channel(ours).call("/v1.PodResourcesLister/List", seconds)


def replying(body, trailers=(("grpc-status", "0"),)):
    def serve(connection):
        http = H2Connection(H2Configuration(client_side=False))
        http.initiate_connection()
        http.receive_data(connection.recv(65536))
        http.send_headers(1, [(":status", "200"), ("content-type", "application/grpc")])
        http.send_data(1, body, end_stream=not trailers)
        if trailers:
            http.send_headers(1, trailers, end_stream=True)
        connection.sendall(http.data_to_send())

    return serve


def test_gos_server_which_the_kubelet_uses_too(tmp_path):
    try:
        etcd = programs.find("etcd")
    except programs.Unavailable as why:
        pytest.skip(str(why))
    port = free_port()
    url, peer = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{free_port()}"
    flags = [f"--{kind}-client-urls={url}" for kind in ("listen", "advertise")]
    flags += [f"--listen-peer-urls={peer}", f"--data-dir={tmp_path}/data"]

    def ask():
        with socket.create_connection(("127.0.0.1", port)) as connection:
            channel = Channel(connection)
            members = channel.call("/etcdserverpb.Cluster/MemberList", 60)
            with pytest.raises(CallFailed, match="Unimplemented"):
                channel.call("/v1.PodResourcesLister/List", 60)
            return url.encode() in members and channel.call("/etcdserverpb.Maintenance/Status", 60)

    with Daemon([etcd, *flags], tmp_path / "log") as server:
        assert server.wait_for(ask, "etcd's members", ignoring=ConnectionError)


def test_a_whole_reply():
    assert call(replying(b"\0\0\0\0\2hi")) == b"hi"


@pytest.mark.parametrize(
    ("serve", "reason"),
    [
        (replying(b""), "Malformed"),
        (replying(b"\0\0\0\0\x09hi"), "Malformed"),
        (replying(b"\1\0\0\0\2hi"), "Malformed"),
        (replying(b"\0\0\0\0\0", trailers=()), "Unknown"),
        (lambda connection: connection.shutdown(socket.SHUT_WR), "Unavailable"),
        (lambda connection: connection.sendall(b"\0\0\1\4\0\0\0\0\7x"), "Unavailable"),
    ],
    ids=["no message", "cut", "compressed", "no status", "hangs up", "a broken frame"],
)
def test_a_bad_reply_is_never_an_empty_list(serve, reason):
    with pytest.raises(CallFailed, match=reason):
        call(serve)


def test_a_silent_server():
    with pytest.raises(CallFailed, match="DeadlineExceeded"):
        call(lambda _: None, seconds=0.05)


def test_a_reply_past_the_limit(host, monkeypatch):
    monkeypatch.setattr(podresources, "_DEADLINE_SECONDS", 120)  # so that the size ends it

    class Endless(KubeletFiles):
        def _list(self, *_):
            return bytes(17 << 20)

    with Endless(host), pytest.raises(Unreadable, match="TooLarge"):
        podresources.read(HostPaths(host.root))
