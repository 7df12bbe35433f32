"""One graph, written in random combinations of spellings, gives one dataset or an `InputError`."""

import csv
import random
import unicodedata

import numpy as np
import pytest

from benchmark.data import load
from benchmark.data.tabular.graph import create_dataframe_dataset
from decaf.errors import InputError
from tests.benchmark.data.files import to_dense

DATE_FORMATS = ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y", "%m/%d/%y %I:%M %p", "%d.%m.%Y", "%b %d, %Y"]
AMBIGUOUS_SPELLINGS = {
    "amount": lambda cell: f"{float(cell):,}" if cell[-1:].isdigit() else cell,
    "label": lambda cell: cell.replace("legit", "NA"),
    "split": lambda cell: cell.replace("valid", "later"),
}


def write_table(rng, path, columns, delimiter):
    names = rng.sample(list(columns), len(columns))
    change_case, padding = rng.choice([str.lower, str.upper, str.title]), rng.choice(["", " "])
    rows = [[change_case(name) for name in names], *zip(*(columns[name] for name in names), strict=True)]
    if rng.random() < 0.3:  # The index that pandas writes.
        rows = [[str(index - 1) if index else "", *row] for index, row in enumerate(rows)]
    rows = [[padding + cell for cell in row] for row in rows]
    for blank_row in rng.choices([[], [""] * len(rows[0])], k=rng.randrange(3)):
        rows.insert(rng.randrange(len(rows) + 1), blank_row)
    with path.open("w", encoding=rng.choice(["utf-8", "utf-8-sig"]), newline="") as file:
        quoting, terminator = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), rng.choice(["\n", "\r\n", "\r"])
        writer = csv.writer(file, delimiter=delimiter, quoting=quoting, lineterminator=terminator)
        writer.writerows([["Export of 3 January"]] * rng.randrange(2) + rows)


def write_spelling(rng, directory, nodes, edges, ambiguous_column=None):
    delimiter = rng.choice(",;\t|")
    decimal_mark = "." if ambiguous_column else rng.choice(".,")
    missing_value, number_format = rng.choice(["", "NA", "nan"]), rng.choice(["{}", "{:.4f}", "{:.9E}"])
    booleans = rng.choice([("0", "1"), ("False", "True"), ("FALSE", "TRUE")])
    city_spellings = [
        str,
        str.upper,
        lambda c: unicodedata.normalize("NFD", c),
        lambda c: c.replace("'", "’"),
    ]
    columns = {
        rng.choice(["id", "node_id"]): nodes.id.astype(str),
        "label": nodes.label,
        "amount": [
            missing_value if np.isnan(value) else number_format.format(value).replace(".", decimal_mark)
            for value in nodes.amount
        ],
        "member": [booleans[value] for value in nodes.member],
        "city": [rng.choice(city_spellings)(city) for city in nodes.city],
        "opened": nodes.opened.dt.strftime(rng.choice(DATE_FORMATS)),
        "name": nodes.name + rng.choice(["", ', "Jr."', "\nsecond line"]),
    }
    if ambiguous_column or rng.random() < 0.5:
        columns["split"] = nodes.split.replace("valid", rng.choice(["valid", "validation"])).str.replace(
            "train", rng.choice(["train", "Training"])
        )
    else:
        pattern = rng.choice(["{}_mask", "is_{}", "{}"])
        for part in ("train", "valid", "test"):
            columns[pattern.format(part)] = [booleans[name == part] for name in nodes.split]
    if ambiguous_column:
        columns[ambiguous_column] = list(
            map(AMBIGUOUS_SPELLINGS[ambiguous_column], columns[ambiguous_column])
        )
    write_table(rng, directory / rng.choice(["nodes.csv", "Nodes.CSV", "toy_nodes.tsv"]), columns, delimiter)
    pairs = [rng.sample(pair, 2) for pair in rng.sample(edges.to_numpy().tolist() * 2, 2 * len(edges))]
    id_format = rng.choice(["{}", "{}.0"])
    names = rng.choice([("source", "target"), ("from", "to"), ("src", "dst")])
    endpoints = {name: [id_format.format(pair[side]) for pair in pairs] for side, name in enumerate(names)}
    write_table(rng, directory / rng.choice(["edges.csv", "edgelist.txt"]), endpoints, delimiter)


@pytest.mark.parametrize("seed", range(60))
def test_spelling_does_not_change_dataset(frames, tmp_path, seed):
    write_spelling(random.Random(seed), tmp_path, *frames)
    expected, actual = create_dataframe_dataset(*frames), load(tmp_path)
    assert (actual.digest, actual.node_ids) == (expected.digest, expected.node_ids)
    assert np.array_equal(to_dense(actual.split(0).whole.x), to_dense(expected.split(0).whole.x))


@pytest.mark.parametrize("column", AMBIGUOUS_SPELLINGS)
@pytest.mark.parametrize("seed", range(5))
def test_ambiguous_spelling_is_rejected(frames, tmp_path, column, seed):
    write_spelling(random.Random(seed), tmp_path, *frames, ambiguous_column=column)
    with pytest.raises(InputError, match=rf"row \d+: .*{column}"):
        load(tmp_path)
