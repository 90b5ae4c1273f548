import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from remediator.model.history import MachineHistory
from remediator.model.inventory import compare
from tests.store.samples import LOST, at, gpu, machine, machine_states, report, slot, uuid

A, B, C, D = map(uuid, (1, 2, 3, 4))
INTEL = {"vendor": "intel", "pci_id": "8086:56c0"}


def after(*states, elsewhere=None):
    """The last comparison. A state is a list of GPUs, or that and the states of sources."""
    history = MachineHistory(machine=machine())
    for minute, state in enumerate(states):
        gpus, sources = state if isinstance(state, tuple) else (state, {})
        result = compare(history, report(minute, *gpus, **sources), at(minute), elsewhere)
        history = result.history
    return result


def changes_in(result):
    return [(change.kind, change.old, change.new) for change in result.changes]


def missing(result):
    return [placement.uuid for placement in result.history.missing]


def test_first_sight_is_a_baseline_that_diagnosis_does_not_see():
    result = after([gpu(1, 1), gpu(2, 2)], elsewhere={B.lower(): "gpu-9 slot"})
    assert changes_in(result) == [("first-seen", (), (A,)), ("moved", (), (B,))]
    assert result.changes[1].moved_from == "gpu-9 slot"
    assert result.history.latest_changes == ()


def test_the_baseline_waits_for_a_driver_that_answers():
    result = after(([gpu(1, None)], {"nvml": "unknown"}), [gpu(1, 1)])
    assert changes_in(result) == [("first-seen", (), (A,))]


def test_a_card_in_a_machine_that_had_none_is_added():
    assert changes_in(after(([], {"nvml": "absent"}), [gpu(1, 1)])) == [("added", (), (A,))]


@pytest.mark.parametrize(
    "state",
    [
        pytest.param(([gpu(1, 3)], {"nvml": "unknown"}), id="driver unknown"),
        pytest.param(([], {"pci": "unknown"}), id="bus unknown"),
        pytest.param([gpu(1, None)], id="no identity"),
        pytest.param([gpu(1, None, vendor="")], id="no vendor"),
        pytest.param([gpu(1, 3), gpu(1, 4)], id="two in a slot"),
        pytest.param([gpu(1, 3, pci_address="")], id="no slot"),
        pytest.param([gpu(1, None, kernel_driver="vfio-pci", driver_version=None)], id="vfio"),
        pytest.param([gpu(1, None, [], reasons=LOST, pci_id="ffff:ffff")], id="lost"),
        pytest.param([gpu(1, 3, reasons=LOST)], id="lost, under another UUID"),
        pytest.param([gpu(1, 1, mig_enabled=True)], id="partitions unknown"),
        pytest.param([gpu(1, 1, [10], uuid=A.upper())], id="upper case"),
    ],
)
def test_what_proves_nothing_changes_nothing(state):
    result = after([gpu(1, 1, [10])], state)
    assert result.history == after([gpu(1, 1, [10])]).history
    assert result.changes == []


def test_the_last_card_is_missed_although_its_driver_went_with_it():
    result = after([gpu(1, 1)], ([], {"nvml": "absent"}))
    assert changes_in(result) == [("removed", (A,), ())]
    assert [(p.uuid, p.until) for p in result.history.missing] == [(A, at(1))]


@pytest.mark.parametrize("position", [1, 2])
def test_one_card_for_another_is_a_replacement_in_any_slot(position):
    result = after([gpu(1, 1, [10])], [gpu(position, 2, [20])])
    assert changes_in(result) == [("replaced", (A,), (B,))]
    assert missing(result) == []
    assert [p.uuid for p in result.history.placements] == [B, uuid(20, "MIG")]


def test_a_replacement_names_the_node_that_its_card_came_from():
    result = after([gpu(1, 1)], [gpu(1, 2)], elsewhere={B.lower(): "gpu-9 slot"})
    assert changes_in(result) == [("replaced", (A,), (B,)), ("moved", (), (B,))]


def test_a_card_swapped_while_passed_through_is_noticed_on_its_return():
    result = after([gpu(1, 1)], [gpu(1, None, kernel_driver="vfio-pci")], [gpu(1, 2)])
    assert changes_in(result) == [("replaced", (A,), (B,))]


def test_a_card_that_gains_an_identity_keeps_its_placement():
    result = after([gpu(1, None, kernel_driver="vfio-pci")], [gpu(1, 1)])
    assert result.changes == []
    assert [(p.uuid, p.since) for p in result.history.placements] == [(A, at(0))]


def test_two_cards_that_swap_slots_are_two_moves_and_keep_their_partitions():
    result = after([gpu(1, 1, [10]), gpu(2, 2)], [gpu(1, 2), gpu(2, 1)])
    assert [(c.kind, c.gpu, c.slot, c.moved_from) for c in result.changes] == [
        ("moved", A, slot(2), f"gpu-1 {slot(1)}"),
        ("moved", B, slot(1), f"gpu-1 {slot(2)}"),
    ]
    assert [p.slot for p in result.history.placements if p.is_partition] == [slot(2)]


@pytest.mark.parametrize(
    ("now", "kinds"),
    [
        ([gpu(1, None, **INTEL)], []),
        ([gpu(2, None, **INTEL)], ["moved"]),
        ([gpu(1, None, vendor="intel", pci_id="8086:0bd5")], ["replaced"]),
        ([], ["removed"]),
    ],
)
def test_cards_without_a_uuid_go_by_slot_and_pci_id(now, kinds):
    assert [change.kind for change in after([gpu(1, None, **INTEL)], now).changes] == kinds


@pytest.mark.parametrize(
    ("now", "still_missing"),
    [
        pytest.param([gpu(1, 1), gpu(4, 3)], [B], id="one comes back in another slot"),
        pytest.param([gpu(1, 1), gpu(3, 4)], [B], id="a new one takes a slot"),
        pytest.param([gpu(1, 1), gpu(4, 4), gpu(5, 5), gpu(6, 6)], [], id="more than enough"),
        pytest.param([gpu(1, 2)], [A, C], id="one comes back and ousts another"),
        pytest.param([gpu(2, 2)], [A, C], id="one comes back as another leaves"),
        pytest.param([gpu(1, 1), gpu(4, None, **INTEL)], [B, C], id="another vendor's"),
    ],
)
def test_missing_follows_the_cards_that_arrive(now, still_missing):
    assert missing(after([gpu(1, 1), gpu(2, 2), gpu(3, 3)], [gpu(1, 1)], now)) == still_missing


def test_mig_is_recreated_only_when_earlier_ids_are_gone():
    old, new = uuid(10, "MIG"), uuid(12, "MIG")
    before = [gpu(1, 1, [10, 11])]
    assert changes_in(after(before, [gpu(1, 1, [11, 12])])) == [("mig-recreated", (old,), (new,))]
    assert changes_in(after(before, [gpu(1, 1, [10, 11, 12])])) == []
    switched_off = after([gpu(1, 1, [10])], [gpu(1, 1, mig_enabled=False)])
    assert changes_in(switched_off) == [("mig-recreated", (old,), ())]


def test_only_the_newest_change_of_a_kind_in_a_slot_is_kept_for_diagnosis():
    result = after([gpu(1, 1)], [gpu(1, 2)], [gpu(1, 2, driver_version="570")], [gpu(1, 3)])
    assert [(c.kind, c.old, c.new) for c in result.history.latest_changes] == [
        ("driver-changed", ("550.54.15",), ("570",)),
        ("replaced", (B,), (C,)),
    ]


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(machine_states(), min_size=1, max_size=6))
def test_any_run_of_reports_keeps_the_books_straight(states):
    history = MachineHistory(machine=machine())
    most_cards = 0
    for minute, (gpus, sources) in enumerate(states):
        seen = report(minute, *gpus, **sources)
        result = compare(history, seen, at(minute))
        assert (
            result.history
            == compare(history, report(0, *gpus[::-1], **sources), at(minute)).history
        )
        assert {*result.ended, *result.amended} <= set(history.placements)
        before, history = history, result.history
        assert compare(history, seen, at(minute + 1)).history is history

        cards = [p for p in history.placements if not p.is_partition]
        assert len({(card.vendor, card.slot) for card in cards}) == len(cards)
        ids = [p.uuid for p in history.placements if p.uuid]
        assert len(set(ids)) == len(ids)
        assert {(p.vendor, p.slot) for p in history.placements} == {
            (c.vendor, c.slot) for c in cards
        }
        if sources["nvml"] == "ok":
            assert {card.slot for card in cards} == {g.pci_address for g in gpus}
            assert {(g.uuid, g.pci_address) for g in gpus if g.uuid} <= {
                (c.uuid, c.slot) for c in cards
            }
            named = {name for change in result.changes for name in change.old}
            assert {p.uuid for p in before.placements if p.uuid and not p.is_partition} <= {
                *ids,
                *named,
            }
        assert not any(g.uuid in c.old for g in gpus for c in result.changes)
        most_cards = max(most_cards, len(cards))
        if all(g.vendor == "nvidia" for earlier, _ in states[: minute + 1] for g in earlier):
            assert len(cards) + len(history.missing) == most_cards
