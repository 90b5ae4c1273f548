"""Many probes in a row. As a program, this is gpu-exporter with a cheaper NVML child.

A new Python for each would take ten minutes of CPU, and its memory goes when it ends. So all but
one probe in a hundred start `cat` on the last real answer. All else is the real exporter.
"""

import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MARK = "soak:"


def measure(node, probes):
    import psutil

    from benchmarks.exporter.cost import scrape
    from tests.standins.models import MIB

    command = (sys.executable, "-P", __file__)
    marks, wanted = {}, [probes // 10, probes // 2, probes]
    with node.exporter("--interval=0.001", command=command, TMPDIR=str(node.folder)) as exporter:
        process = psutil.Process(exporter.process.pid)
        for round_ in itertools.count():
            time.sleep(0.5)
            scrape(exporter.port)
            node.host.log_xid(node.host.gpus[round_ % 8].uuid, 31)
            if not exporter.running:
                raise RuntimeError(exporter.tail())
            if 100 * len(exporter.lines(MARK)) > wanted[len(marks)]:
                least = min(process.num_fds() for _ in range(50) if not time.sleep(0.003))
                marks[wanted[len(marks)]] = process.memory_info().rss / MIB, least
                if len(marks) == len(wanted):
                    break
        exporter.stop()
    yield "| after probes | RSS MiB | descriptors |\n|---|---|---|"
    yield from (f"| {count:,} | {rss:.1f} | {fds} |" for count, (rss, fds) in marks.items())


def _main():
    from exporter import child, cli

    real_run, probes = child.Child.run, itertools.count()
    answer = Path(tempfile.gettempdir(), "nvml-answer")

    def run(self, *arguments):
        if '"library"' not in arguments[0]:
            return real_run(self, *arguments)
        if next(probes) % 100 == 0:
            print(MARK, flush=True)
            answer.write_bytes(real_run(self, *arguments))
        return subprocess.run(["cat", answer], capture_output=True, check=True).stdout

    child.Child.run = run
    cli.main()


if __name__ == "__main__":
    _main()
