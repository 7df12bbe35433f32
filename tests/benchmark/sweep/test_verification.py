import json
import re

import pytest

from baselines import ERM
from benchmark.experiment.cell import Cell
from benchmark.experiment.outcome import Outcome
from benchmark.experiment.records import Record
from benchmark.experiment.status import Status
from benchmark.sweep.verification import Verification

VERIFY = "verify --published published --profile smoke --method light.py --cells 2 --jobs 1"


@pytest.fixture
def edit_published(workspace):
    """A function that rewrites every record of a small published table."""
    workspace.run_in_subprocess(
        "table 4 --dataset h-feat --method light.py --profile smoke --jobs 1 --out published"
    )
    (path,) = workspace.directory.glob("published/records/*.jsonl")
    lines = path.read_text().splitlines()

    def edit_records(change):
        records = list(map(json.loads, lines))
        for record in records:
            change(record)
        path.write_text("".join(json.dumps(record) + "\n" for record in records))

    return edit_records


def test_verify_retrains_and_applies_the_tolerance(workspace, edit_published):
    before = len(workspace.read_run_log())
    assert (
        "2 of 2 cells agree within 0 points" in workspace.run_in_subprocess(f"{VERIFY} --tolerance 0").stdout
    )
    assert len(workspace.read_run_log()) == before + 4

    edit_published(lambda record: record["test"][""].update(macro_f1=record["test"][""]["macro_f1"] + 1.5))
    assert "differs by -1.50" in workspace.run_in_subprocess(VERIFY, status=3).stdout
    workspace.run_in_subprocess(f"{VERIFY} --tolerance 1.6")

    edit_published(lambda record: record.update(data_digest="other"))
    assert "not the published data" in workspace.run_in_subprocess(VERIFY, status=3).stdout


def test_verify_without_cells_is_an_error(workspace):
    assert "no complete cell" in workspace.run_in_process(VERIFY, status=2).stderr


def test_cells_of_another_device_type_need_any_device(workspace, edit_published):
    edit_published(lambda record: record.update(device="cuda (H100)"))
    assert (
        "2 cells are excluded: recorded on cuda, and this run uses cpu"
        in workspace.run_in_process(VERIFY, status=2).stderr
    )
    assert "2 of 2 cells agree" in workspace.run_in_subprocess(f"{VERIFY} --any-device").stdout


def test_cells_of_an_earlier_revision_are_reported(workspace, monkeypatch):
    monkeypatch.setattr(ERM, "revision", 99)
    stderr = workspace.run_in_process("verify --method erm --dataset cora --device cpu", status=2).stderr
    assert re.search(
        r"3 cells are excluded: published at method revision \d+, and this code has revision 99", stderr
    )


@pytest.mark.parametrize(
    ("dataset", "verdict"),
    [("elliptic", "agrees (another features file)"), ("cora", "not the published data")],
)
def test_only_elliptic_may_have_another_digest(dataset, verdict):
    def create_outcome(digest):
        fields = {"data_digest": digest, "test_digests": {"17": digest}, "test": {"17": {"macro_f1": 60}}}
        return Outcome(Status.OK, records=(Record(dataset=dataset, **fields),))

    verification = Verification(Cell(dataset, "erm"), create_outcome("rounded"), create_outcome("upstream"))
    assert verification.format_verdict(1).startswith(verdict)
    assert verification.is_within_tolerance(1) == (dataset == "elliptic")
