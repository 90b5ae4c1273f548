"""The config file: what it accepts, and what it says about a mistake."""

from pathlib import Path

import msgspec
import pytest
import yaml
from click.testing import CliRunner

from remediator.cli import remediator
from remediator.cli.config import load_policy
from remediator.model.errors import UserFacingError
from remediator.model.policy import BarePods, HandOff, Limits, Policy, Rule
from remediator.model.windows import Window

CONFIG = """\
# Équipe ML
limits:
  cordonedNodes: 2
  cordonedShare: .5
timing:
barePods:
  matchLabels: {evictable: true, version: 1.10}
"""
POLICY = Policy(
    limits=Limits(cordoned_nodes=2, cordoned_share=0.5),
    bare_pods=BarePods(match_labels={"evictable": "true", "version": "1.10"}),
)


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "config.yaml").write_bytes(text.encode(encoding))
        return load_policy(tmp_path / "config.yaml")

    return load


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_any_encoding(load, encoding, newline):
    assert load(CONFIG.replace("\n", newline), encoding) == POLICY


@pytest.mark.parametrize("text", ["", "# nothing\n", "---\n", "{}", "limits: {}\n---\n"])
def test_an_empty_config_is_the_default(load, text):
    assert load(text) == Policy() == load_policy(None)


def test_every_default_can_be_written_out(load):
    text = msgspec.json.encode(Policy()).decode()

    assert load(text) == load(yaml.safe_dump(msgspec.json.decode(text))) == Policy()


@pytest.mark.parametrize(("off", "false"), [("off", "False"), ("false", "false")])
def test_words_that_yaml_would_take_for_something_else(load, off, false):
    policy = load(
        f"rules:\n- mode: {off}\n  windows: [{{start: 22:00, end: 06:30}}]\n"
        f"handOff: {{conditionStatus: {false}, labels: {{reboot: yes}}}}"
    )

    assert policy.rules == (Rule(mode="off", windows=(Window(start="22:00", end="06:30"),)),)
    assert policy.hand_off == HandOff(condition_status="False", labels={"reboot": "yes"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("limit: {}", "line 1: limit is not a setting; did you mean limits?"),
        ("limits:\n  cordoned_nodes: 1", "line 2: limits.cordoned_nodes is not a setting; did you"),
        ("limits:\n  cordonNodes: 1", "did you mean cordonedNodes?"),
        ("limits:\ncordonedNodes: 1", "did you mean limits.cordonedNodes? Check the indentation"),
        ("limits: {zzz: 1}", "the settings here are cordonedNodes, cordonedShare"),
        ("---\n\nlimits:\n  cordonedNodes: -1", "line 4: limits.cordonedNodes must be a whole"),
        ("limits: {cordonedNodes: 1.5}", 'a whole number (at least 0), not "1.5"'),
        ("limits: {cordonedNodes: true}", 'not "true"'),
        ("limits: {cordonedNodes: 010}", 'not "010"'),
        ("limits: {cordonedNodes: }", "not empty"),
        ("limits: {cordonedShare: 20%}", 'a plain number (at least 1e-06, at most 1), not "20%"'),
        ("limits: {cordonedShare: 1e-320}", "limits.cordonedShare must be a plain number (at"),
        ("breaker: {share: 1e-320}", "breaker.share must be a plain number (at least 1e-06"),
        ("limits: {cordonedShare: nan}", 'not "nan"'),
        ("timing: {retrySeconds: 5m}", "timing.retrySeconds must be a plain number"),
        ("limits: [a]", "limits must be a mapping (`key: value`), not a list"),
        ("barePods:\n  matchLabels:\n    a: [b]", "line 3: barePods.matchLabels.a must be text"),
        ("barePods:\n  matchLabels:\n    a:", "barePods.matchLabels.a must be text, not empty"),
        ("plugins: {vendor: amd}", "plugins must be a list"),
        ("plugins:\n- vendor: amd", "line 2: plugins[0] needs matchLabels"),
        ("plugins:\n- matchLabels: {a: b}\n  vendor: AMD", "line 3: plugins[0].vendor must be one"),
        ("plugins: [{vendor: amd, matchLabels: {}}]", "with at least one `key: value`, not empty"),
        ("rules:\n- mode: always", "line 2: rules[0].mode must be one of ask, auto, notify, off"),
        ("rules: [{findings: [gpu-falt]}]", 'findings[0] is "gpu-falt"; did you mean gpu-fault?'),
        ("rules: [{findings: gpu-fault}]", "rules[0].findings must be a list"),
        ("rules:\n- findings: [gpu-fault]\n- mode: ask", "line 2: rules[0] is not valid: it sets"),
        ("rules: [{findings: [report-stale], drain: yes}]", "gpu-missing and gpu-fault can drain"),
        ("rules: [{namespace: ml}]", "did you mean namespaces?"),
        ("rules: [{windows: [{start: 9:00, end: 17:00}]}]", "start must be a time from 00:00 to"),
        ("rules: [{windows: [{start: 09:00}]}]", "rules[0].windows[0] needs end"),
        ("rules: [{windows: [{days: [], start: 09:00, end: 17:00}]}]", "of at least one"),
        ("rules: [{windows: [{start: 09:00, end: 17:00, timeZone: Mars}]}]", "Europe/Berlin"),
        ("handOff: {condition: Ready}", "Kubernetes owns the condition Ready"),
        ("handOff: {labels: {reboot: right now}}", "`reboot: right now` is no label"),
        ("limits: {rejectedPodsPerMinute: 0}", "at least 1"),
        ("words", "the config must be a mapping"),
        ("limits: {}\nlimits: {}", "line 2: the key limits is given twice"),
        ("limits:\n  nodeAttempts: 1\n  nodeAttempts: 9", "line 3: the key nodeAttempts is given"),
        ("limits: {}\n---\ntiming: {}", "several documents"),
        ("limits:\n\tnodeAttempts: 1", "indent with spaces, not tabs"),
        ("[" * 100_000, "nested deeper than the limit"),
        ("#" * 2**21, "larger than the limit of 1 MiB"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_names_its_place_and_its_fix(load, text, message):
    with pytest.raises(UserFacingError, match=r"config\.yaml: [^\n]*\Z") as caught:
        load(text)

    assert message in str(caught.value)


def numbers(section, place=()):
    for key, value in section.items():
        if isinstance(value, dict):
            yield from numbers(value, (*place, key))
        elif type(value) in (int, float):
            yield (*place, key)


@pytest.mark.parametrize("place", list(numbers(msgspec.to_builtins(Policy()))), ids=".".join)
def test_an_extreme_number_works_or_is_refused_by_name(tmp_path, place):
    examples = Path(__file__).parents[2] / "examples"
    config = tmp_path / "config.yaml"
    command = ["run", "--config", str(config)]
    command += ["--snapshot", str(examples / "before"), "--snapshot", str(examples / "after")]
    for number in ("5e-324", "1e-6", "-0.0", "1e308", "1e999", "9" * 400, "nan", ".inf", "-inf"):
        config.write_text("".join(f"{{{key}: " for key in place) + number + "}" * len(place))

        result = CliRunner().invoke(remediator, command)

        if result.exception:
            assert isinstance(result.exception, UserFacingError), number
            assert f"{'.'.join(place)} must be a" in str(result.exception)
        else:
            assert number not in ("nan", ".inf", "-inf", "1e999")
            assert "plugin-stale-inventory" in result.stdout


def test_a_missing_file(tmp_path):
    with pytest.raises(UserFacingError, match=r"cannot read .*missing: No such file"):
        load_policy(tmp_path / "missing")
