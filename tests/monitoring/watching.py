"""A running remediator, as its port and its log show it."""

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from tests.lab.json_log import JsonLog
from tests.lab.monitoring import http
from tests.lab.processes import free_port


def total(exposition, name, **labels):
    """The sum of the samples that have those labels, or None if there are none."""
    found = [
        sample.value
        for family in text_string_to_metric_families(exposition)
        for sample in family.samples
        if sample.name == f"gpuwarden_{name}" and labels.items() <= sample.labels.items()
    ]
    return sum(found) if found else None


class Watched:
    def __init__(self, product, *arguments, port=None):
        self.port = port or free_port()
        listen = f"--listen=127.0.0.1:{self.port}"
        self.daemon = product.start_remediator(listen, "--log-format=json", *arguments)
        self.daemon.wait_for(
            lambda: self.status("/readyz") == 200,
            "the remediator to be ready",
            ignoring=urllib3.exceptions.HTTPError,
        )

    def status(self, path):
        return http(self.port, path).status

    def scrape(self):
        return http(self.port, "/metrics").data.decode()

    def metric(self, name, **labels):
        return total(self.scrape(), name, **labels)

    def wait_for(self, name, at_least=1, **labels):
        self.daemon.wait_for(
            lambda: (self.metric(name, **labels) or 0) >= at_least,
            f"{name}{labels} to reach {at_least}",
            timeout=120,
        )

    def lines(self, event=None):
        lines = JsonLog(self.daemon.log).records()
        return [line for line in lines if event in (None, line.get("event"))]
