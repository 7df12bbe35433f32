import csv
import io

import pytest

from benchmark.csv_output import write_csv_rows


def write_and_read(value):
    file = io.StringIO(newline="")
    write_csv_rows(file, [[value, "next"]])
    file.seek(0)
    ((field, _),) = csv.reader(file)
    return field


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+1", "@SUM(A1)", "\tx", " =1", "\n=1", "-", "-1\n+1"])
def test_formulas_stay_text(text):
    assert write_and_read(text) == f"'{text}"


@pytest.mark.parametrize("value", ["-1", "+2.5", "-1e-3", "-.5", -3, "a=b", 'x,"y"\nz', "é", ""])
def test_numbers_and_other_text_are_unchanged(value):
    assert write_and_read(value) == str(value)
