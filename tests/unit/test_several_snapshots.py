"""`diagnose` takes several snapshots as `run` does: the earlier ones are history."""

from pathlib import Path

from click.testing import CliRunner

from remediator.cli import remediator
from tests.unit import builders as make

EXAMPLES = Path(__file__).parents[2] / "examples"


def invoke(command, *paths, arguments=()):
    flags = [word for path in paths for word in ("--snapshot", str(path))]
    return CliRunner().invoke(remediator, [command, *flags, "-o", "json", *arguments])


def result(*given, **options):
    done = invoke(*given, **options)
    return make.Result(done.exit_code, done.stdout)


def test_the_findings_are_those_of_run_and_there_is_no_plan():
    both = (EXAMPLES / "before", EXAMPLES / "after")

    diagnosed = result("diagnose", *both)

    assert diagnosed.findings == result("run", *both).findings
    assert set(diagnosed.codes) > set(result("diagnose", both[1]).codes)
    assert (diagnosed.exit_code, diagnosed.plan) == (1, [])


def test_one_node_of_several_snapshots(tmp_path):
    def swapped(name):
        node, plugin, _ = make.healthy(name)
        gpus = [make.gpu(index, uuid=make.gpu_id(f"new/{name}/{index}")) for index in range(2)]
        return [node, plugin, make.gpu_node(node, gpus, age=-60)]

    moments = [[*make.healthy("a"), *make.healthy("b")], [*swapped("a"), *swapped("b")]]
    paths = [make.Snapshot(each).write(tmp_path / str(at)) for at, each in enumerate(moments)]

    whole, one = result("diagnose", *paths), result("diagnose", *paths, arguments=["--node=b"])

    assert {finding["node"] for finding in whole.findings} == {"a", "b"}
    assert one.findings == [finding for finding in whole.findings if finding["node"] == "b"]
    assert "no node c" in str(invoke("diagnose", *paths, arguments=["--node=c"]).exception)


def test_a_first_snapshot_that_cannot_be_read_is_named(tmp_path):
    done = invoke("diagnose", tmp_path / "missing", EXAMPLES / "after")

    assert "missing: No such file" in str(done.exception)


def test_the_parts_of_one_snapshot_are_not_taken_for_two():
    done = invoke("diagnose", EXAMPLES / "after/nodes.json", EXAMPLES / "after/ml/pods.json")

    assert "has no Nodes" in str(done.exception)
    assert "in one folder" in str(done.exception)
