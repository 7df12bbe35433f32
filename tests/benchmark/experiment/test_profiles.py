import pytest

from benchmark.experiment.cell import Cell
from benchmark.experiment.profiles import load_profile
from benchmark.experiment.search import Search
from decaf.errors import InputError


def test_settings_apply_from_profile_to_method_to_command_line_to_cell(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text(
        'base = "smoke"\nseeds = 3\n[settings]\nlr = 0.1\ndropout = 0.1\npatience = 1\ngrouping = 4\n'
        "[methods.erm]\nlr = 0.2\ndropout = 0.2\npatience = 2\n"
    )
    profile = load_profile(path).apply_overrides(None, False, {"dropout": "0.3", "patience": "3"})
    search = Search.from_cell(Cell("cora", "erm", ("gcn",), (("patience", 4),)), profile)
    ((_, settings),) = search.candidates
    assert {"hidden": 16, "lr": 0.2, "dropout": 0.3, "patience": 4}.items() <= dict(settings).items()
    assert (search.seed_count, dict(search.dataset_key.settings)["grouping"]) == (3, 4)
    assert profile.name == "mine.toml (dropout=0.3, patience=3)"


def test_cell_profile_applies_except_under_smoke():
    cell = Cell("cora", "erm", ("gat",), profile="paper")
    assert len(Search.from_cell(cell, load_profile("standard")).candidates) == 5 * 2
    assert len(Search.from_cell(cell, load_profile("smoke")).candidates) == 1


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("seed = 3", "Did you mean 'seeds'"),
        ("seeds = 0", "from 1 up"),
        ('search = "all"', "Unknown search"),
        ("settings = 1", "must be a section"),
        ("[methods]\nlr = 1", "must be a section"),
        ("seeds =", "line 1"),
    ],
)
def test_invalid_profile_raises_input_error(tmp_path, text, expected_message):
    (tmp_path / "mine.toml").write_text(text + "\n")
    with pytest.raises(InputError, match=rf"mine\.toml.*{expected_message}"):
        load_profile(tmp_path / "mine.toml")


def test_paper_warm_ups_are_inherited_unless_overridden(tmp_path):
    def get_warm_ups(text):
        (path := tmp_path / "mine.toml").write_text(f'base = "paper"\n{text}')
        searches = (Search.from_cell(Cell("facebook-1", name), load_profile(path)) for name in ("irm", "rex"))
        return [dict(search.candidates[0].settings)["warmup_epochs"] for search in searches]

    assert load_profile("paper").per_method == {"irm": {"warmup_epochs": 100}, "rex": {"warmup_epochs": 50}}
    assert get_warm_ups("[methods.rex]\nwarmup_epochs = 7") == [100, 7]
    assert get_warm_ups("[settings]\nwarmup_epochs = 3") == [3, 3]
