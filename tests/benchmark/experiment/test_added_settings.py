from dataclasses import replace

import pytest

from benchmark.experiment.added_settings import ADDED_DATA_SETTINGS, ADDED_METHOD_SETTINGS
from benchmark.experiment.cell import Cell
from benchmark.experiment.profiles import PROFILES
from benchmark.experiment.protocol import Protocol
from benchmark.experiment.records import DataVersion, Record, RecordStore

CELL = Cell("cora", "irm")


@pytest.fixture
def protocol(monkeypatch):
    monkeypatch.setitem(ADDED_METHOD_SETTINGS, "i?m", {"dropout": 0.5})
    monkeypatch.setitem(ADDED_DATA_SETTINGS, "c?ra", {"inductive": False})
    return Protocol.from_profile([CELL], PROFILES["standard"])


def test_record_without_an_added_setting_matches_its_implied_value_only(tmp_path, protocol):
    search = protocol.searches[CELL]
    key = search.create_run_key(DataVersion("d", ()), search.candidates[0], 0)
    old_record, new_record = Record.from_run_key(key, epochs=1), Record.from_run_key(key, epochs=2)
    del old_record.settings["dropout"], old_record.data_settings["inductive"]
    new_record.settings["dropout"] = 0.1
    RecordStore(tmp_path).add(old_record, new_record, replace(old_record, method="erm"))
    store = RecordStore(tmp_path)
    assert (store.get(key).epochs, store.get(new_record.run_key).epochs) == (1, 2)
    assert ["dropout" in record.settings for record in store] == [True, True, False]


def test_protocol_without_an_added_setting_is_current(tmp_path, protocol):
    text = protocol.to_json()
    assert "dropout" not in text
    assert "inductive" not in text
    (tmp_path / "protocol.json").write_text(text)
    assert Protocol.load(tmp_path / "protocol.json", protocol).is_current
