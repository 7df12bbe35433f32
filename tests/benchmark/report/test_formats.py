import csv
import shutil
import subprocess

import pytest

from benchmark.experiment.records import RecordStore
from benchmark.report import formats
from benchmark.report.formats import Bold, Grid
from benchmark.report.render import render_table
from benchmark.report.tables import TABLES

SPECIAL_TEXT = "[a]_b & 50% $x^2$ #1 {c} ~ \\end | <i> *é* 图 γ\n[link](u) \x1b"
GRID = Grid(
    SPECIAL_TEXT,
    ["Method", SPECIAL_TEXT],
    {"": [["plain", "1.00"], [SPECIAL_TEXT, Bold("2.00")]]},
    notes=[SPECIAL_TEXT, SPECIAL_TEXT],
)
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")


def compile_latex(directory, packages, body):
    source = rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}{body}\end{{document}}"
    (directory / "main.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "main.tex"]
    run = subprocess.run(command, cwd=directory, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout[-2000:]
    return run.stdout


def test_markdown_escapes_special_characters():
    parser = pytest.importorskip("markdown_it").MarkdownIt("commonmark").enable("table")
    inline = [
        token.children for token in parser.parse(formats.format_markdown(GRID)) if token.type == "inline"
    ]
    texts = ["".join(child.content for child in children) for children in inline]
    typed = SPECIAL_TEXT.replace("\n", " ").removesuffix(" \x1b")
    assert texts == [typed, "Method", typed, "plain", "1.00", typed, "2.00", typed, typed]
    assert {child.type for children in inline for child in children} == {
        "text",
        "strong_open",
        "strong_close",
    }


def test_terminal_text_has_no_control_codes_and_stars_the_best():
    text = formats.format_terminal(GRID)
    assert "\x1b" not in text and "* 2.00" in text and "* 1.00" not in text


def test_csv_keeps_numbers_and_escapes_formulas():
    text = formats.format_csv("abcd", [{"a": "=1+1", "b": -1.5, "c": 'x,"y"'}])
    assert list(csv.reader(text.splitlines()))[1] == ["'=1+1", "-1.50", 'x,"y"', ""]


@needs_latex
def test_special_characters_compile_with_booktabs_alone(tmp_path):
    compile_latex(tmp_path, "booktabs", formats.format_latex(GRID, "awkward"))


@needs_latex
def test_every_table_fits_the_page(tmp_path, profile, add_cell_records):
    store = RecordStore()
    for table in TABLES.values():
        add_cell_records(store, [cell for cell in table.get_cells() if not cell.profile], profile)
        render_table(table, profile, store, tmp_path)
    body = "".join(rf"\input{{{path.relative_to(tmp_path)}}}\clearpage" for path in tmp_path.glob("*/*.tex"))
    log = compile_latex(tmp_path, "booktabs,graphicx", body)
    assert body.count("input") == 2 * len(TABLES)
    assert "Overfull" not in log and "too large" not in log
