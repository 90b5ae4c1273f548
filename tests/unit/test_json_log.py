"""The lab learns what was written to the cluster from such a log, so it may lose no line."""

from tests.lab.json_log import JsonLog


def append(log, data):
    with log.path.open("ab") as file:
        file.write(data)


def test_a_line_counts_once_and_only_when_it_is_whole(tmp_path):
    log, text = JsonLog(tmp_path / "log"), '{"n": 1}\n{"n": "é"}\n'.encode()

    for length in range(1, len(text) + 1):
        append(log, text[length - 1 : length])
        assert log.records() == [{"n": 1}, {"n": "é"}][: text[:length].count(b"\n")]


def test_the_last_words_of_a_killed_writer_do_not_spoil_the_next_line(tmp_path):
    log = JsonLog(tmp_path / "log")
    append(log, b'{"n": 1}\n{"n"')

    log.drop_unfinished_line()
    append(log, b'{"n": 3}\n')

    assert log.records() == [{"n": 1}, {"n": 3}]
