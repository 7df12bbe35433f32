import json
from dataclasses import replace
from pathlib import Path

import pytest

from benchmark.experiment.records import Record, RecordStore
from decaf.errors import InputError

RECORD = Record(
    dataset="cora", method="erm", data_digest="d", settings={"lr": 0.1, "balance": False, "metric": "auto"}
)


def test_records_round_trip(tmp_path):
    record = replace(RECORD, dataset="own:../é\n", test={"": {"macro_f1": 0.0}}, test_digests={"": "t"})
    RecordStore(tmp_path).add(record)
    (read,) = RecordStore(tmp_path)
    assert replace(read, time=0.0) == record
    assert [path.parent.name for path in tmp_path.rglob("*.jsonl")] == ["records"]


def test_successful_record_takes_precedence_over_a_later_failure(tmp_path):
    store = RecordStore(tmp_path)
    for status, epochs in (("oom", 0), ("ok", 1), ("ok", 2), ("failed", 3)):
        store.add(replace(RECORD, status=status, epochs=epochs))
    assert [record.epochs for record in RecordStore(tmp_path)] == [2]


def test_truncated_file_keeps_complete_lines_and_accepts_appends(tmp_path):
    store = RecordStore(tmp_path)
    store.add(RECORD)
    (path,) = tmp_path.glob("records/*.jsonl")
    first_line, next_line = path.read_bytes(), replace(RECORD, seed=1).to_json_line()
    for length in range(0, len(next_line) - 1, 7):
        path.write_bytes(first_line + next_line[:length])
        reader = RecordStore(tmp_path)
        RecordStore(tmp_path).add(replace(RECORD, seed=2))
        reader.refresh()
        assert [record.seed for record in reader] == [0, 2]


def test_merging_twice_adds_nothing(tmp_path):
    RecordStore(tmp_path / "a").add(RECORD)
    assert [RecordStore(tmp_path / "b").merge(RecordStore(tmp_path / "a")) for _ in range(2)] == [1, 0]


@pytest.mark.parametrize("line", ['{"format":2,"dataset":"cora"}', "[1]", '{"format":1,"colour":1}'])
def test_other_formats_are_refused_by_file_name(tmp_path, line):
    (tmp_path / "records").mkdir()
    (tmp_path / "records/odd.jsonl").write_text(line + "\n")
    with pytest.raises(InputError, match=r"odd\.jsonl"):
        RecordStore(tmp_path)


def test_records_written_by_the_first_release_open_with_every_field():
    directory = Path(__file__).with_name("format_1")
    lines = [line for path in sorted(directory.glob("records/*")) for line in path.read_text().splitlines()]
    records = list(RecordStore(directory))
    assert {record.status for record in records} == {"ok", "failed", "diverged", "missing-data"}
    assert {record.settings.pop("metric") for record in records if record.method} == {"auto"}
    assert [json.loads(record.to_json_line()) for record in records] == list(map(json.loads, lines))
    for record in records:
        assert record.reached_epoch_limit is record.predicts_one_class is record.code_digest is None
        assert record.compute_class_scores("near") is None


def test_false_flags_are_stored(tmp_path):
    RecordStore(tmp_path).add(replace(RECORD, reached_epoch_limit=False, predicts_one_class=False))
    (record,) = RecordStore(tmp_path)
    assert record.reached_epoch_limit is record.predicts_one_class is False
