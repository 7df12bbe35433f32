"""Labels, splits, the positive class and digests of users' tables."""

import numpy as np
import pandas as pd
import pytest

from benchmark.data import load
from benchmark.data.catalog import find_dataset
from benchmark.data.tabular.graph import create_dataframe_dataset
from decaf.errors import InputError


@pytest.fixture
def create_dataset(frames):
    def create_dataset(settings=None, **columns):
        nodes = frames[0].assign(**columns).dropna(axis=1, how="all")
        return create_dataframe_dataset(nodes, frames[1], settings)

    return create_dataset


def cycle_labels(*labels):
    return np.repeat(np.resize(np.array(labels, object), 15), 4)


@pytest.mark.parametrize(
    ("labels", "settings", "class_names"),
    [
        (["0", "1", "2", "-1"], {}, {"0", "1", "2"}),
        (["0.0", "1", "1.0", "-100.0"], {}, {"0", "1"}),
        (["-1", "1"], {}, {"-1", "1"}),
        (["-1", "0", "1"], {"unlabelled": ""}, {"-1", "0", "1"}),
        (["a", "b", "NA", "null"], {"unlabelled": "na, null"}, {"a", "b"}),
        (["EU", "NA"], {"unlabelled": ""}, {"EU", "NA"}),
        (["TRUE", "true", "False"], {}, {"True", "False"}),
    ],
)
def test_labels_give_classes(create_dataset, labels, settings, class_names):
    assert set(create_dataset(settings, label=cycle_labels(*labels)).split(0).class_names) == class_names


@pytest.mark.parametrize("placeholder", ["NA", "NaN", "null", "unknown", "-1"])
def test_ambiguous_placeholder_is_rejected(create_dataset, placeholder):
    with pytest.raises(InputError, match=f"--set 'unlabelled={placeholder}'"):
        create_dataset(label=cycle_labels("1", "2", placeholder))


@pytest.mark.parametrize("spelling", ["LEGIT", "legit.", "ｌｅｇｉｔ"])
def test_second_spelling_of_a_label_is_rejected(create_dataset, spelling):
    with pytest.raises(InputError, match="differ only in letter case or punctuation"):
        create_dataset(label=cycle_labels("legit", "fraud", spelling))


def test_default_split_is_stratified_and_depends_on_seed(create_dataset):
    dataset = create_dataset(split=None)
    counts = {"train": (28, 8), "valid": (10, 2), "test": (10, 2)}
    assert (dataset.description.split, dataset.description.class_counts) == ("stratified", counts)
    assert set(dataset.split(0).test[""].index) != set(dataset.split(1).test[""].index)
    assert dataset.digest == create_dataset({"split": "stratified"}).digest
    leave_out = create_dataset({"split": "leave-out"})
    assert leave_out.description.class_counts["train"] == (5, 10) and leave_out.digest != dataset.digest


def test_stratified_split_trains_on_small_classes(create_dataset):
    description = create_dataset(split=None, label=[*cycle_labels("a", "b", "c")[1:], "d"]).description
    assert [counts[3] for counts in description.class_counts.values()] == [1, 0, 0]


def test_split_by_date_column_is_chronological(create_dataset, frames):
    dataset = create_dataset({"split": "column:Opened"}, opened=frames[0].opened.astype(str))
    split, order = dataset.split(0), frames[0].opened.argsort()
    parts = [set(part.index) for part in (*split.task.train, *split.task.valid, split.test[""])]
    assert parts == [set(order[:36]), set(order[36:48]), set(order[48:])]
    assert split.encoder.column_names == ("amount", "member", "city")
    with pytest.raises(InputError, match=r"row 1: .* is not an ISO 8601 date"):
        create_dataset({"split": "column:opened"}, opened=frames[0].opened.dt.strftime("%d/%m/%Y"))


def test_numbered_masks_give_one_split_each(create_dataset):
    names = ("train", "val", "test")
    masks = {f"{name}_mask_{n}": (np.arange(60) + n) % 3 == p for p, name in enumerate(names) for n in (0, 1)}
    dataset = create_dataset(split=None, **masks)
    assert [dataset.split(seed).test[""].index[0] for seed in range(3)] == [2, 1, 2]
    with pytest.raises(InputError, match="give different splits"):
        create_dataset(**masks)
    with pytest.raises(InputError, match="in both 'train_mask_0' and 'val_mask_0'"):
        create_dataset(split=None, **masks | {"val_mask_0": True})


def test_features_named_like_parts_stay_features(create_dataset):
    dataset = create_dataset(split=None, test=np.arange(60) % 2, vehicle=cycle_labels("train", "bus"))
    assert dataset.description.used_columns.keys() >= {"test", "vehicle"}


def test_positive_class_is_the_minority_outside_the_test_part(create_dataset, frames):
    assert create_dataset().split(0).class_names == ("legit", "fraud")
    # 'fraud' is the majority of all nodes, but not of the training and validation nodes.
    labels = np.where((frames[0].split == "test") | (np.arange(60) < 24), "fraud", "legit")
    assert (labels == "fraud").sum() > 30 and create_dataset(
        label=labels
    ).description.positive_class == "fraud"


def test_setting_selects_positive_class(create_dataset, frames):
    dataset = create_dataset({"positive_class": "Legit"})
    test = dataset.split(0).test[""]
    assert np.array_equal(test.labels, frames[0].label[test.index] == "legit")
    assert "Positive class: legit" in dataset.description.format_text()
    assert dataset.digest != create_dataset().digest


def test_description_lists_dropped_columns(create_dataset):
    dropped_columns = create_dataset({"ignore_columns": "City, member"}).description.dropped_columns
    expected = {
        "city": "ignored",
        "member": "ignored",
        "opened": "dates",
        "name": "text that is unique per node",
    }
    assert dropped_columns == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"split": "random"}, "must be one of given, stratified, leave-out"),
        ({"split": "column:closed"}, "no column 'closed', which 'split' names"),
        ({"label_column": "kind"}, "no column 'kind', which 'label_column' names"),
        ({"ignore_columns": "citty"}, "no column 'citty', which 'ignore_columns' names"),
        ({"ignore_columns": "split", "split": "given"}, "no split column or masks"),
        ({"unlabelled": "NA"}, "'unlabelled' names 'NA', but the labels"),
        ({"positive_class": "yes"}, "must be 'fraud' or 'legit'"),
        ({"positive_class": "Oslo", "label_column": "city"}, "needs two classes"),
    ],
)
def test_setting_that_does_not_fit_is_rejected(create_dataset, settings, message):
    with pytest.raises(InputError, match=message):
        create_dataset(settings)


def test_default_settings_keep_the_keys_of_stored_records(tmp_path):
    assert find_dataset(tmp_path).resolve_settings({"split": "auto"}) == {"inductive": False, "grouping": 0}


@pytest.mark.parametrize(("offset", "outlier"), [(0, 1e20), (1e12, 1e12)], ids=["outlier", "large_offset"])
def test_digest_distinguishes_raw_values(frames, write_graph, offset, outlier):
    digests = set()
    for seed in range(2):
        amount = pd.Series([*(offset + np.random.default_rng(seed).normal(size=59)), outlier])
        digests.add(load(write_graph(frames[0].assign(amount=amount), frames[1])).digest)
    assert len(digests) == 2


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"label": np.arange(60) // 2 + 0.5}, "holds continuous values"),
        ({"split": None, "is_train": np.arange(60) < 40}, "the part 'valid' has no labelled node"),
        ({"split": None, "fold": cycle_labels("train", "test", "later")}, "--set ignore_columns=fold"),
        ({"words": "[0.1 0.2 ... 0.9]"}, r"'\.\.\.' in the numeric column 'words'"),
        ({"amount": [0, 1e-9, 0, 1e38] * 15}, "'amount' is so far from the training mean"),
        ({"amount": None, "member": None, "city": ["", "", "", "x"] * 15}, "empty on all training nodes"),
    ],
)
def test_unusable_column_is_rejected(create_dataset, columns, message):
    with pytest.raises(InputError, match=message):
        create_dataset(**columns)


def test_serial_numbers_are_dates_only_under_a_date_name(create_dataset):
    values = 45_000 + np.arange(60)
    description = create_dataset(order_date=values, salary=values, due_date=np.arange(60)).description
    assert description.dropped_columns["order_date"] == "dates"
    assert description.used_columns.keys() >= {"salary", "due_date"}


def test_error_quotes_a_short_excerpt(create_dataset):
    with pytest.raises(InputError, match="row 60: 'xxx") as error:
        create_dataset(amount=[*range(59), "x" * 10_000])
    assert len(str(error.value)) < 400
