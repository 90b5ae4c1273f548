import os

import pytest

from tests.lab.postgres import postgres, postgres_url  # noqa: F401
from tests.notify.harness import Clock, SteppedNotifier
from tests.notify.slack_server import SlackServer

either_way = pytest.mark.parametrize("way", ["token", "webhook"])
by_webhook = pytest.mark.parametrize("way", ["webhook"])
either_engine = pytest.mark.parametrize("engine", ["sqlite", "postgres"])


@pytest.fixture
def way():
    return "token"


@pytest.fixture
def engine():
    return "sqlite"


@pytest.fixture
def url(engine, request, tmp_path):
    if engine == "sqlite":
        return f"sqlite:///{tmp_path / 'warden.db'}"
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def clock():
    return Clock()


def _serve(server, way, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    # Even a webhook test, should it set a token, is then aimed at the stand-in.
    monkeypatch.setenv("GPU_WARDEN_SLACK_API_URL", f"{server.url}/api")
    for name, value in server.environment(way).items():
        monkeypatch.setenv(name, value)
    with server:
        yield server
    assert server.breaches == []


@pytest.fixture
def slack(way, clock, monkeypatch):
    yield from _serve(SlackServer(clock), way, monkeypatch)


@pytest.fixture
def live_slack(way, monkeypatch):
    """On the real clock."""
    yield from _serve(SlackServer(), way, monkeypatch)


@pytest.fixture
def start(slack, url, clock):
    notifiers = []

    def start(**options):
        notifiers.append(SteppedNotifier(url, clock, **options))
        return notifiers[-1]

    yield start
    for notifier in notifiers:
        notifier.outbox.close()


@pytest.fixture
def notifier(start):
    return start()
