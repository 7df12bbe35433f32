import json
import re
import sys
from pathlib import Path

import pytest

from benchmark.experiment.methods import find_method, get_code_digest
from decaf.errors import InputError
from tests.benchmark.sweep.helpers import SMALL_SWEEP

SWEEP = f"{SMALL_SWEEP} --dataset scm-covariate --jobs 1"
IMPORT_LINE = "from decaf.method import Method\n"


@pytest.fixture(autouse=True)
def restore_search_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def write_files(directory, sources):
    for name, source in sources.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(source)


def test_editing_a_method_file_invalidates_its_records(workspace):
    workspace.run_in_subprocess(SWEEP)
    assert "light &" in workspace.read_tables()["tables/shifts-seeds=3.tex"]
    workspace.method.write_text(workspace.method.read_text().replace("2**20", "2**21"))
    workspace.run_in_process(f"{SWEEP} --render-only", status=3)
    workspace.run_in_subprocess(SWEEP)
    assert len(workspace.read_run_log()) == 10


def test_documented_example_equals_erm_at_zero_penalty(workspace):
    page = (Path(__file__).parents[3] / "docs/own-method.md").read_text()
    (workspace.directory / "humble.py").write_text(re.search("```python\n(.*?)```", page, re.DOTALL)[1])
    run = "run --dataset demo --profile smoke --set balance=true --device cpu --json --method"
    erm, without_penalty, with_penalty = (
        json.loads(workspace.run_in_process(f"{run} {method}").stdout)["scores"]
        for method in ("erm", "humble.py --set penalty=0", "humble.py --set penalty=10")
    )
    assert erm == without_penalty != with_penalty


def test_training_error_reports_the_line_in_the_method_file(workspace):
    source = IMPORT_LINE + "class A(Method):\n name = 'a'\n def loss(self, epoch):\n  return self.risk()"
    (workspace.directory / "a.py").write_text(source)
    result = workspace.run_in_process("run --method a.py --dataset demo --no-search --device cpu", status=3)
    assert re.search(r"AttributeError.*'risk' \(line 5\)", result.stdout)


def test_an_entry_point_is_listed_and_trains_in_workers(workspace):
    workspace.method.rename(workspace.modules / "light_plugin.py")
    metadata = workspace.modules / "light_plugin-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: light-plugin\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[decaf_bench.methods]\nlight = light_plugin:Light\n")
    assert json.loads(workspace.run_in_subprocess("list --json").stdout)["methods"][-1]["name"] == "light"
    workspace.run_in_subprocess(SWEEP.replace("light.py", "LIGHT"))
    assert [record.method for record in workspace.read_records()] == ["light"] * 5


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ("class (", "SyntaxError"),
        ("import no_such_module", "no_such_module"),
        (IMPORT_LINE + "class A(Method): ...", "one subclass of Method that sets `name`, not 0"),
        (IMPORT_LINE + "class A(Method): name = 'a'\nclass B(A): name = 'b'", "not 2"),
        (IMPORT_LINE + "class A(Method): name = 'erm'", "built-in"),
        (IMPORT_LINE + "class A(Method): name = 'My method'", "lower-case"),
    ],
)
def test_invalid_method_file_raises_input_error(tmp_path, source, expected_message):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(InputError, match=expected_message):
        find_method(str(tmp_path / "mine.py"))


def test_method_file_imports_its_neighbour_in_workers(workspace):
    source = "from centroids import Light\nclass Mine(Light): name = 'mine'"
    write_files(
        workspace.directory, {"code/centroids.py": workspace.method.read_text(), "code/mine.py": source}
    )
    workspace.run_in_subprocess(SWEEP.replace("light.py", "code/mine.py"))
    assert [record.method for record in workspace.read_records() if record.ok] == ["mine"] * 5


@pytest.mark.parametrize(
    ("statement", "edited_file"),
    [
        ("import {0}", "{0}/__init__.py"),
        ("import {0}.first", "{0}/second.py"),
        ("from {0} import first", "{0}/second.py"),
        ("from {0}_namespace.inner import leaf", "{0}_namespace/inner/leaf.py"),
        ("def load():\n from {0}.second import x", "{0}/second.py"),
        ("import importlib\nimportlib.import_module('{0}.second')", "{0}/second.py"),
    ],
)
def test_code_digest_covers_imported_modules_only(tmp_path, statement, edited_file):
    package = tmp_path.name
    sources = {"__init__.py": "", "first.py": "from . import second", "second.py": "", "unused.py": ""}
    write_files(tmp_path / package, sources)
    source = f"{statement.format(package)}\n{IMPORT_LINE}class A(Method): name = 'a'"
    write_files(tmp_path, {"mine.py": source, f"{package}_namespace/inner/leaf.py": ""})
    digests = []
    for name in (f"{package}/unused.py", edited_file.format(package), "other.py"):
        digests.append(get_code_digest(find_method(str(tmp_path / "mine.py"))))
        (tmp_path / name).write_text("x = 1")
    assert digests[0] == digests[1] != digests[2]


def test_code_digest_covers_installed_packages(tmp_path):
    digests = set()
    for version in "12":
        directory = tmp_path / version / "site-packages"
        write_files(directory, {"installed_layers/__init__.py": "", "installed_layers/conv.py": version})
        sys.path.insert(0, str(directory))
        (tmp_path / "mine.py").write_text(
            f"import installed_layers\n{IMPORT_LINE}class A(Method): name = 'a'"
        )
        digests.add(get_code_digest(find_method(str(tmp_path / "mine.py"))))
    assert len(digests) == 2


def test_neighbours_with_one_name_are_refused(tmp_path):
    for name in "ab":
        source = f"import same_name\n{IMPORT_LINE}class A(Method): name = '{name}'"
        write_files(tmp_path / name, {"mine.py": source, "same_name.py": ""})
    find_method(str(tmp_path / "a/mine.py"))
    with pytest.raises(
        InputError, match=r"`import same_name` finds .*a/same_name.py before .*b/same_name.py"
    ):
        find_method(str(tmp_path / "b/mine.py"))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("def loss(self, epoch): return 0", True),
        ("def build(self): return {'model': Network(self.hidden)}", False),
        ("def build(self): return {'model': Network(self.backbone)}", True),
        ("def build(self): return {'model': self.make_backbone()}", True),
        ("def build(self): return super().build() | {'head': Network()}", True),
        ("uses_backbone = True\n def build(self): return {'model': Network()}", True),
    ],
)
def test_method_with_its_own_network_uses_no_backbone(tmp_path, body, expected):
    (tmp_path / "mine.py").write_text(f"{IMPORT_LINE}class A(Method):\n name = 'a'\n {body}")
    assert find_method(str(tmp_path / "mine.py")).uses_backbone == expected


def test_code_digest_covers_a_directory_that_the_file_adds_to_the_search_path(tmp_path):
    source = f"import sys\nsys.path.append({str(tmp_path / 'lib')!r})\nimport far_away\n{IMPORT_LINE}"
    write_files(tmp_path, {"mine.py": f"{source}class A(Method): name = 'a'", "lib/far_away.py": "x = 1"})
    first, second = (find_method(str(tmp_path / "mine.py")) for _ in range(2))
    assert first is second
    (tmp_path / "lib/far_away.py").write_text("x = 20")
    assert get_code_digest(find_method(str(tmp_path / "mine.py"))) != get_code_digest(first)
    assert sys.modules["far_away"].x == 20
