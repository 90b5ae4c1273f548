"""The notes that one leader leaves in the Lease for the next."""

from datetime import timedelta

from remediator.cluster import lease_notes
from remediator.remedy.journal import Eviction
from tests.unit.builders import NOW


def test_only_the_newest_evictions_of_the_last_half_day_are_kept():
    notes = [Eviction(f"uid-{number}", NOW - timedelta(minutes=number)) for number in range(103)]
    old = Eviction("old", NOW - timedelta(hours=13))

    assert lease_notes.outdated(notes, NOW) == set(notes[100:])
    assert lease_notes.outdated([notes[0], old], NOW) == {old}


def test_one_list_that_cannot_be_read_does_not_lose_the_other(caplog):
    note, annotations = Eviction("uid", NOW), {}
    lease_notes.write(annotations, [note])

    assert list(lease_notes.read(annotations | {lease_notes.IN_FLIGHT: "{"})) == [note]
    assert "cannot be read" in caplog.text
