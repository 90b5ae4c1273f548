"""The catalog and the workflows agree, and nothing outside them is written."""

import ast
from pathlib import Path

import pytest
from msgspec.structs import replace

import remediator
from remediator.model.catalog import Code, codes_with
from remediator.model.traits import Trait
from remediator.remedy.engine import write_for
from remediator.remedy.workflow import Stage, Workflow, merged_order
from remediator.remedy.workflows import CORDON, WORKFLOWS
from tests.unit.builders import dry_run
from tests.unit.remedy.scenes import FAILED, cluster, marked, stale, storm, tried

STAGES_OF = {workflow.name: workflow.stages for workflow in WORKFLOWS}


def stages(objects):
    return [(step["workflow"], step["stage"]) for step in dry_run(objects).plan]


def test_the_catalog_names_only_workflows_and_codes_that_exist():
    assert {code.info.workflow for code in Code} - {None} <= STAGES_OF.keys()
    for code in Code:
        for selector in (*(cause.codes for cause in code.info.caused_by), *code.info.replaced_by):
            assert codes_with(selector), code


def test_every_code_has_its_runbook_section():
    runbook = (Path(__file__).parents[3] / "docs/runbook.md").read_text()

    assert [code for code in Code if f"\n## {code}\n" not in runbook] == []


def test_the_codes_that_keep_a_cordon_are_those_whose_workflow_sets_one():
    cordoned = [code for code in Code if CORDON in STAGES_OF.get(code.info.workflow, ())]

    assert cordoned == list(codes_with(Trait.CORDONS))


def test_no_list_of_codes_stands_outside_the_catalog():
    def is_code(node):
        return isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "Code"

    def items_of(node):
        return node.args if isinstance(node, ast.Call) else getattr(node, "elts", ())

    lists = [
        f"{path.name}:{node.lineno}"
        for path in Path(remediator.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if sum(map(is_code, items_of(node))) > 1
    ]

    assert lists == []


def test_each_step_names_its_workflow_and_stage():
    assert stages(stale()) == [
        *(("stale-plugin", stage) for stage in ("cordon", "restart-plugin", "uncordon")),
        ("pinned-pod", "evict"),
    ]
    assert stages(cluster(FAILED)) == [("gpu-fault", each) for each in ("cordon", "evict", "reset")]
    assert stages(storm(3))[:2] == [
        ("rejecting-node", "cordon"),
        ("rejecting-node", "clear-rejected"),
    ]
    assert stages(cluster(node=marked())) == [("release", "uncordon")]


def workflows(*orders):
    return [Workflow(each, tuple(Stage(name, None) for name in each)) for each in orders]


def test_the_merged_order_suits_every_workflow():
    order = merged_order(workflows("ad", "bcd", "ae", "ce"))

    assert "".join(stage.name for stage in order) == "abcde"


def test_workflows_that_disagree_are_refused():
    with pytest.raises(ValueError, match="disagree on the order of b, c"):
        merged_order(workflows("abc", "cb"))


@pytest.mark.parametrize(
    ("action", "stage", "pod"),
    [
        ("reset", "reset", "ml/train-0"),
        ("reset", "evict", "ml/train-0"),
        ("evict-pod", "reset", "ml/train-0"),
        ("evict-pod", "evict", None),
    ],
)
def test_a_step_that_names_no_known_write_evicts_nothing(action, stage, pod):
    step = replace(tried(action).step, stage=stage, pod=pod, pod_uid="uid")

    with pytest.raises(ValueError, match=r"no workflow has|names no pod"):
        write_for(step, None)
