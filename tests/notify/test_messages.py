"""What people see in the channel."""

import pytest
from msgspec.structs import replace

from remediator.model.catalog import Code, Severity
from remediator.model.finding import Confidence
from remediator.model.rail import RailName
from remediator.model.step import ActionName, Outcome
from remediator.notifier import NodeDeleted
from tests.notify.conftest import by_webhook, either_way
from tests.notify.harness import DRIFT, NODE, OLD_DRIFT, PINNED, REPAIR, STALE, finding, step

FAULT = finding()
DONE = (
    "cordoned the node",
    "restarted the device plugin kube-system/plugin",
    "uncordoned the node",
    "evicted ml/train-0",
)


def titles(slack):
    return [message.title.partition(" ")[2] for message in slack.channel]


def storm(notifier, numbers, code=Code.GPU_FAULT):
    nodes = [f"node-{number}" for number in numbers]
    notifier.tell(*(notifier.summary(finding(code, node), node=node) for node in nodes))
    return nodes


def test_a_repair_is_one_message_kept_up_to_date_with_its_steps_in_the_thread(notifier, slack):
    notifier.repair()
    assert titles(slack) == ["Being repaired: gpu-uuid-drift on gpu-1"]
    notifier.wait(30)

    assert titles(slack) == ["Repaired: gpu-uuid-drift on gpu-1"]
    (message,) = slack.channel
    assert "\n↳ plugin-stale-inventory (critical): summary of" in message.shown
    assert "\n↳ pod-pinned-to-vanished-gpu (critical): summary of" in message.shown
    assert all(each.evidence[0] in message.shown for each in (DRIFT, STALE, PINNED))
    assert "*Needed from a person*\nNothing.\n" in message.shown
    lines = [line for reply in slack.thread(message) for line in reply.shown.splitlines()]
    assert tuple(line.partition(" ")[2] for line in lines) == DONE
    assert all(line in message.shown for line in lines)


@by_webhook
def test_a_webhook_tells_a_quick_repair_once_with_its_outcome(notifier, slack):
    notifier.repair()
    notifier.wait(3600)
    assert titles(slack) == ["Repaired: gpu-uuid-drift on gpu-1"]
    assert all(line in slack.channel[0].shown for line in DONE)


@by_webhook
def test_a_webhook_tells_a_slow_repair_and_then_its_end(notifier, slack):
    notifier.repair(pause=50)
    notifier.wait(30)
    assert [title.partition(":")[0] for title in titles(slack)] == ["Being repaired", "Repaired"]


@either_way
def test_a_repair_that_gets_stuck_interrupts_once_and_says_what_is_needed(notifier, slack):
    notifier.see(DRIFT, STALE, PINNED, plan=REPAIR)
    notifier.wait(70)
    held = step(
        ActionName.EVICT_POD, PINNED, "ml/train-0", RailName.NEEDS_APPROVAL, "remediator approve 1"
    )
    for _ in range(3):
        notifier.see(DRIFT, PINNED, plan=[held])
        notifier.wait(400)
    _, alarm = slack.channel
    assert "Needs a person" in alarm.title
    assert PINNED.fix in alarm.shown
    assert "evict ml/train-0: held by needs-approval, remediator approve 1" in alarm.shown


def test_neither_a_pod_that_is_ending_nor_a_gap_between_steps_interrupts_anyone(notifier, slack):
    notifier.see(PINNED, plan=REPAIR[3:])
    notifier.did(REPAIR[3])
    notifier.see(PINNED)
    notifier.wait(10)
    notifier.see(
        PINNED, plan=[step(ActionName.EVICT_POD, PINNED, "ml/train-0", RailName.TERMINATING)]
    )
    notifier.wait(600)
    assert titles(slack) == ["Being repaired: pod-pinned-to-vanished-gpu on gpu-1"]


def test_a_step_that_failed_is_not_called_done(notifier, slack):
    notifier.see(PINNED, plan=REPAIR[3:])
    notifier.did(REPAIR[3], Outcome.REFUSED, "budget train")
    notifier.see()
    notifier.wait(30)
    assert titles(slack) == ["Resolved: pod-pinned-to-vanished-gpu on gpu-1"]
    assert "tried to evict ml/train-0 (refused: budget train)" in slack.channel[0].shown


@either_way
def test_unrelated_findings_of_a_node_are_separate_incidents(notifier, slack):
    peers = finding(Code.NODE_UNLIKE_PEERS, severity=Severity.WARNING)
    notifier.see(FAULT, peers)
    notifier.wait(30)
    notifier.see(finding(Code.POD_CANNOT_FIT, None), node=None)
    notifier.wait(30)
    assert titles(slack) == [
        "Needs a person: gpu-fault on gpu-1",
        "Needs a person: node-unlike-peers on gpu-1",
        "Needs a person: pod-cannot-fit",
    ]


def test_suspicions_and_the_cause_that_shows_later_are_one_incident(notifier, slack):
    other = finding(Code.POD_PINNED_TO_VANISHED_GPU, subject="2", cause=DRIFT)
    doubt = {"confidence": Confidence.SUSPECTED, "caused_by": None}
    notifier.see(replace(PINNED, **doubt), replace(other, **doubt))
    notifier.wait(30)
    notifier.see(
        DRIFT, STALE, PINNED, other, plan=[*REPAIR, step(ActionName.EVICT_POD, other, "ml/b")]
    )
    notifier.wait(30)
    assert titles(slack) == ["Being repaired: gpu-uuid-drift on gpu-1"]
    assert "suspected" not in slack.channel[0].shown


def test_a_cordon_belongs_to_its_fault_until_it_is_lifted(notifier, slack):
    cordon, uncordon = step(ActionName.CORDON, FAULT), step(ActionName.UNCORDON, FAULT)
    notifier.see(FAULT, plan=[cordon])
    notifier.did(cordon)
    notifier.see(FAULT)
    notifier.wait(7200)
    waiting = finding(Code.NODE_AWAITING_RELEASE, severity=Severity.WARNING)
    notifier.see(waiting, plan=[step(ActionName.UNCORDON, FAULT, held=RailName.NEEDS_RELEASE)])
    notifier.wait(30)
    assert waiting.fix in slack.channel[-1].shown
    notifier.see(plan=[uncordon])
    notifier.did(uncordon)
    notifier.see()
    notifier.wait(30)
    first, *others = slack.messages
    assert others == slack.thread(first)
    assert "Resolved: gpu-fault" in first.title
    assert "uncordoned the node" in first.shown


def test_a_step_for_a_finding_that_we_never_saw_is_reported(notifier, slack):
    uncordon = step(ActionName.UNCORDON, FAULT)
    notifier.see(plan=[uncordon])
    notifier.did(uncordon)
    notifier.see()
    notifier.wait(30)
    (message,) = slack.channel
    assert "for gpu-fault" in message.shown
    assert "uncordoned the node" in message.shown


@either_way
def test_blips_and_information_are_not_reported_but_a_swapped_gpu_is_once(notifier, slack):
    notifier.see(FAULT)
    notifier.wait(2)
    harmless = finding(Code.PLUGIN_NOT_REGISTERED, severity=Severity.INFO)
    for _ in range(4):
        notifier.see(harmless, OLD_DRIFT)
        notifier.wait(900)
    assert titles(slack) == ["For the record: gpu-uuid-drift on gpu-1"]


@either_way
def test_a_flapping_fault_does_not_fill_the_channel(notifier, slack):
    for _ in range(10):
        notifier.see(FAULT)
        notifier.wait(20)
        notifier.see()
        notifier.wait(20)
    notifier.wait(1000)
    assert len(slack.channel) <= 4
    assert any("Resolved" in m.title and "came back 1 time" in m.shown for m in slack.channel)


def test_a_fault_that_returns_much_later_is_a_new_message(notifier, slack):
    for _ in range(2):
        notifier.see(FAULT)
        notifier.wait(20)
        notifier.see()
        notifier.wait(1000)
    assert titles(slack) == ["Resolved: gpu-fault on gpu-1"] * 2


def test_a_node_that_cannot_be_judged_is_not_called_well(notifier, slack):
    notifier.see(FAULT)
    notifier.wait(20)
    notifier.see(conclusive=False)
    notifier.wait(2000)
    assert titles(slack) == ["Cannot tell: gpu-fault on gpu-1"]
    notifier.see(FAULT)
    notifier.wait(20)
    assert titles(slack) == ["Needs a person: gpu-fault on gpu-1"]


@pytest.mark.parametrize("replaced", [False, True])
def test_a_deleted_node_is_not_called_repaired(notifier, slack, replaced):
    notifier.see(FAULT)
    notifier.wait(20)
    notifier.tell(notifier.summary(uid="another") if replaced else NodeDeleted(NODE))
    notifier.wait(20)
    assert titles(slack) == ["Node deleted: gpu-fault on gpu-1"]


def test_a_dry_run_is_marked_and_does_not_silence_the_live_run(start, slack, monkeypatch):
    monkeypatch.setenv("GPU_WARDEN_CLUSTER_NAME", "prod")
    for notifier in (start(dry_run=True), start()):
        notifier.see(DRIFT, STALE, PINNED, plan=REPAIR)
        notifier.wait(20)
    assert titles(slack) == [
        "[dry run] Needs a person: gpu-uuid-drift on gpu-1 (prod)",
        "Being repaired: gpu-uuid-drift on gpu-1 (prod)",
    ]
    assert "[dry run]" in slack.channel[0].body["text"]
    assert "*Would do*\n• cordon the node\n" in slack.channel[0].shown


@either_way
def test_a_storm_is_one_digest(notifier, slack, way):
    nodes = storm(notifier, range(300))
    notifier.wait(30)
    assert titles(slack) == ["Needs a person: 300 incidents on 300 nodes"]
    assert all(words in slack.channel[0].shown for words in ("and 288 more", FAULT.fix))
    notifier.tell(*(notifier.summary(node=node) for node in nodes))
    notifier.wait(30)
    assert titles(slack)[-1] == "Resolved: 300 incidents on 300 nodes"
    assert len(slack.messages) == {"token": 1, "webhook": 2}[way]


@either_way
def test_a_storm_that_builds_slowly_becomes_a_digest_and_hides_no_other_fault(notifier, slack):
    for number in range(30):
        storm(notifier, [number])
        notifier.wait(6)
    assert len(slack.channel) == 5
    storm(notifier, [99], Code.GPU_MISSING)
    notifier.wait(20)
    assert len(slack.channel) == 6
    assert "gpu-missing on 1 node: node-99" in slack.channel[-1].shown
    notifier.wait(600)
    storm(notifier, [100])
    notifier.wait(20)
    assert titles(slack)[6:] == ["Needs a person: gpu-fault on node-100"]


@either_way
def test_text_from_the_cluster_stays_text(start, slack, monkeypatch):
    monkeypatch.setenv("GPU_WARDEN_RUNBOOK_URL", "https://wiki.example/runbook?a=1&b=2")
    text = "<!channel> @here <https://x.example|click> ```*b*``` &lt; <@U1>"
    noisy = finding(summary=text, evidence=(text, "\0\x1b[2J\ud800\n"), fix=text)
    evict = step(ActionName.EVICT_POD, noisy, "ml/a", RailName.BARE_POD, text)
    notifier = start()
    notifier.see(noisy, plan=[evict])
    notifier.did(evict, Outcome.DENIED, text)
    notifier.wait(30)
    assert slack.channel[0].shown.count(text) == 5
    assert r"\x00\x1b[2J\ud800\n" in slack.channel[0].shown
    assert {markup for message in slack.messages for markup in message.live_markup} == {
        "<https://wiki.example/runbook?a=1&amp;b=2#gpu-fault|Runbook: gpu-fault>"
    }


@pytest.mark.parametrize("letter", ["x", "&", "😀"])
def test_huge_incidents_and_digests_stay_within_the_limits(notifier, slack, letter):
    text, node = letter * 5000, "n" * 253
    huge = {"summary": text, "evidence": (text,) * 20, "fix": text}
    cause = finding(node=node, **huge)
    symptoms = [finding(PINNED.code, node, str(n), cause, **huge) for n in range(8)]
    plan = [step(ActionName.EVICT_POD, each, "ml/a", RailName.BARE_POD, text) for each in symptoms]
    notifier.see(cause, *symptoms, plan=plan, node=node)
    for each in plan:
        notifier.did(each, Outcome.FAILED, text)
    notifier.wait(20)
    notifier.tell(
        *(notifier.summary(finding(c, f"{c}{node}", **huge), node=f"{c}{node}") for c in Code)
    )
    notifier.wait(20)
    assert len(slack.channel) == 2
    assert all("more lines" in message.shown for message in slack.messages)
    assert notifier.delivery.failed == notifier.delivery.pending == 0
