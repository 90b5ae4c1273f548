"""The text of /metrics. A probe's part is rendered once, so a scrape only copies it."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from exporter.cluster.publish import Publisher
from exporter.metrics import samples
from exporter.metrics.catalogue import METRICS, PREFIX
from exporter.probe import VERSION, Probe
from exporter.report.schema import OK
from exporter.sources.reading import Sample
from exporter.vendor import Vendor

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
ExtraMetrics = Callable[[Probe], Iterable[Metric]]  # with names outside the catalogue
_GZIP = 16 + zlib.MAX_WBITS


class _Families(Collector):
    def __init__(self, families: Iterable[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families


class _Rendered:
    def __init__(self, families: Iterable[Metric]) -> None:
        self._text = generate_latest(_Families(families))
        self._compressor = zlib.compressobj(1, wbits=_GZIP)
        self._packed = self._compressor.compress(self._text)
        self._packed += self._compressor.flush(zlib.Z_SYNC_FLUSH)

    def followed_by(self, tail: bytes, gzip: bool) -> bytes:
        if not gzip:
            return self._text + tail
        compressor = self._compressor.copy()
        return self._packed + compressor.compress(tail) + compressor.flush()


class MetricsPage:
    def __init__(
        self, publisher: Publisher, vendors: Sequence[Vendor], extra: ExtraMetrics | None
    ) -> None:
        self._publisher = publisher
        self._vendors = vendors
        self._extra = extra
        self._process = ProcessCollector(registry=None)
        self._last_ok: dict[str, float] = {}
        self._of_probe = _Rendered(())
        self.has_probe = False

    def update(self, probe: Probe) -> None:
        ended = probe.observation.ended
        self._last_ok |= {s.name: ended for s in probe.report.sources if s.state == OK}
        families: Iterable[Metric] = _families(
            samples.of_probe(probe, self._vendors, self._last_ok)
        )
        if self._extra:
            families = chain(families, (family for family in self._extra(probe) if family.samples))
        self._of_probe = _Rendered(families)
        self.has_probe = True

    def render(self, gzip: bool) -> bytes:
        live = chain(_families(self._live()), self._process.collect())
        return self._of_probe.followed_by(generate_latest(_Families(live)), gzip)

    def _live(self) -> Iterator[Sample]:
        yield "exporter_build_info", (VERSION,), 1
        yield "publishes_total", ("success",), self._publisher.successes
        yield "publishes_total", ("failure",), self._publisher.failures
        if last := self._publisher.last_success:
            yield "publish_last_success_timestamp_seconds", (), last


def _families(found: Iterable[Sample]) -> Iterator[Metric]:
    by_name: dict[str, list[Sample]] = {}
    for sample in found:
        by_name.setdefault(sample[0], []).append(sample)
    for name, spec in METRICS.items():
        if name in by_name:
            kind = "counter" if name.endswith("_total") else "gauge"
            family = Metric(PREFIX + name.removesuffix("_total"), spec.meaning, kind)
            for _, values, number in by_name[name]:
                labels = {key: value or "" for key, value in zip(spec.labels, values, strict=True)}
                family.add_sample(PREFIX + name, labels, number)
            yield family
