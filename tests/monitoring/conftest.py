import pytest

from tests.cluster.conftest import cluster, empty_cluster, node, pinned  # noqa: F401
from tests.lab import monitoring
from tests.lab.programs import Unavailable


@pytest.fixture(scope="session")
def monitoring_programs():
    try:
        for name in ("prometheus", "promtool", "alertmanager", "amtool"):
            monitoring.find(name)
    except Unavailable as why:
        pytest.skip(f"the monitoring tier cannot run: {why}")
