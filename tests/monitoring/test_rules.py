"""The alert rules under promtool."""

import re

import pytest
import yaml

from remediator.model.catalog import Code, Severity
from remediator.model.finding import Confidence, Finding
from remediator.remedy.attention import Attention, attention
from tests.lab.monitoring import ALERTS, RULE_FILES, run
from tests.monitoring.rules import alerts

pytestmark = pytest.mark.usefixtures("monitoring_programs")

CASES = sorted((ALERTS / "tests").glob("*.yaml"))
OF_THE_CLUSTER = (Code.POD_CANNOT_FIT, Code.BREAKER_TRIPPED)


def can_need_a_person(code):
    worst = {"severity": Severity.CRITICAL, "confidence": Confidence.CONFIRMED}
    finding = Finding(id="1", code=code, node="a", summary="", evidence=(), fix="", **worst)
    return attention(finding, [], dry_run=False) is Attention.NEEDS_PERSON


def rule_of_each_code():
    selector = re.compile(r'node_code:gpuwarden_findings:alerting\{code="([a-z-]+)"\}')
    found = (selector.fullmatch(rule["expr"]) for rule in alerts().values())
    return {match[1]: rule for match, rule in zip(found, alerts().values(), strict=True) if match}


def test_the_rules_are_valid_and_their_written_cases_pass():
    run("promtool", "check", "rules", *RULE_FILES)
    run("promtool", "test", "rules", *CASES)


def test_the_rule_for_other_findings_leaves_out_just_those_with_a_rule():
    left_out = "|".join(re.findall(r'code!~"(.*)"', alerts()["GPUOtherFinding"]["expr"]))

    assert set(left_out.split("|")) == set(rule_of_each_code())
    assert set(rule_of_each_code()) <= set(filter(can_need_a_person, Code))


def test_each_findings_rule_fires_stays_quiet_and_recovers(tmp_path):
    series, checks = [], []
    for code, rule in rule_of_each_code().items():
        node = {} if code in OF_THE_CLUSTER else {"node": "gpu-1"}
        labels = {"code": code, "severity": "critical", "root": code, "role": "cause"}
        labels |= {"gpu": "GPU-1"}
        for state, where in (
            ("needs-person", node),
            ("repairing", {"node": "gpu-2"}),
            ("none", {"node": "gpu-3"}),
        ):
            given = labels | where | {"attention": state, "confidence": "confirmed"}
            pairs = ",".join(f'{name}="{value}"' for name, value in given.items())
            series.append({"series": f"gpuwarden_findings{{{pairs}}}", "values": "1x20 stale"})
        summary = rule["annotations"]["summary"].replace("{{ $labels.node }}", "gpu-1")
        summary = re.sub(r"\{\{[^}]*\$labels\.gpu[^}]*\}\}", "GPU-1", summary)
        assert ("gpu-1" in summary) == bool(node)
        fired = {
            "exp_labels": labels | node | {"app": "gpu-warden"},
            "exp_annotations": {"summary": summary, "runbook_url": f"docs/runbook.md#{code}"},
        }
        for at, expected in (("2m", []), ("18m", [fired]), ("25m", [])):
            checks.append({"eval_time": at, "alertname": rule["alert"], "exp_alerts": expected})
    tests = [{"interval": "1m", "input_series": series, "alert_rule_test": checks}]
    cases = tmp_path / "cases.yaml"
    cases.write_text(yaml.safe_dump({"rule_files": list(map(str, RULE_FILES)), "tests": tests}))
    run("promtool", "test", "rules", cases)


def test_every_other_rule_has_a_written_case_that_fires_and_one_that_does_not():
    written = {
        (check["alertname"], bool(check["exp_alerts"]))
        for path in CASES
        for case in yaml.safe_load(path.read_text())["tests"]
        for check in case["alert_rule_test"]
    }
    others = alerts().keys() - {rule["alert"] for rule in rule_of_each_code().values()}
    assert {(name, fires) for name in others for fires in (True, False)} <= written


def test_every_link_leads_to_a_heading():
    links = {rule["annotations"]["runbook_url"] for rule in alerts().values()}
    for link in links - {"docs/runbook.md#{{ $labels.code }}"}:
        page, anchor = link.split("#")
        headings = re.findall(r"^#+ (.+)", (ALERTS.parent / page).read_text(), re.MULTILINE)
        assert anchor in {heading.lower().replace(" ", "-") for heading in headings}, link


def test_the_page_names_every_alert_that_is_not_a_findings():
    page = (ALERTS.parent / "docs/alerts.md").read_text()
    listed = set(re.findall(r"^\| `(GPU\w+)`", page, re.MULTILINE))
    assert listed == alerts().keys() - {rule["alert"] for rule in rule_of_each_code().values()}
