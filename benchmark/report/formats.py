"""A grid of text, and how it is written as Markdown, LaTeX, plain text and CSV."""

from __future__ import annotations

import io
import re
import textwrap
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from tabulate import tabulate

from benchmark.csv_output import write_csv_rows

ROWS_PER_FLOAT = 30  # With its caption and notes, this many rows fit a page of the article class.
TERMINAL_WIDTH = 100


class Bold(str):
    """Text to emphasise."""


@dataclass(frozen=True)
class Grid:
    """Rows of text in named blocks. Each row starts with `labels` columns of words, and numbers follow."""

    caption: str
    headings: Sequence[str]
    blocks: Mapping[str, Sequence[Sequence[str]]]
    block_heading: str = ""  # Without one, the blocks' names are not printed.
    spans: Sequence[str] = ()  # An upper heading for each column; equal neighbours merge.
    labels: int = 1
    notes: Sequence[str] = ()

    def get_header(self, separator: str) -> list[str]:
        """Return each column's heading, joined to its span by `separator`."""
        spans = self.spans or [""] * len(self.headings)
        joined = [separator.join(filter(None, pair)) for pair in zip(spans, self.headings, strict=True)]
        return self.prepend_block_column(self.block_heading, joined)

    def prepend_block_column(self, name: str, row: Sequence[str]) -> list[str]:
        return [name, *row] if self.block_heading else list(row)

    def get_block_rows(self, name: str) -> list[list[str]]:
        return [
            self.prepend_block_column("" if index else name, row)
            for index, row in enumerate(self.blocks[name])
        ]

    def get_alignment(self) -> list[str]:
        return self.prepend_block_column(
            "left", ["left"] * self.labels + ["right"] * (len(self.headings) - self.labels)
        )


def _style_row(row: Iterable[str], escape: Callable[[str], str], bold: str) -> list[str]:
    return [bold % escape(text) if isinstance(text, Bold) else escape(text) for text in row]


def _replace_control_characters(text: str) -> str:
    """Replace line breaks, which would end a row, and terminal control codes with spaces."""
    return "".join(" " if unicodedata.category(character) == "Cc" else character for character in text)


def _escape_markdown(text: str) -> str:
    # A bracket is harmless unless it closes a link, and intervals read better with theirs unescaped.
    return re.sub(r"[\\`*_|<>&~$]|\](?=[(\[:])", r"\\\g<0>", _replace_control_characters(text))


def format_markdown(grid: Grid) -> str:
    rows = [row for name in grid.blocks for row in grid.get_block_rows(name)]
    lines = [
        _style_row(grid.get_header(": "), _escape_markdown, "%s"),
        ["---" if side == "left" else "---:" for side in grid.get_alignment()],
        *(_style_row(row, _escape_markdown, "**%s**") for row in rows),
    ]
    parts = (
        _escape_markdown(grid.caption),
        "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else "",
        "\n".join(f"- {_escape_markdown(note)}" for note in grid.notes),
    )
    return "\n\n".join(filter(None, parts)) + "\n"


def format_terminal(grid: Grid) -> str:
    """Return plain text, with a star for bold."""
    rows = [
        _style_row(row, _replace_control_characters, "* %s")
        for name in grid.blocks
        for row in grid.get_block_rows(name)
    ]
    header = _style_row(grid.get_header(": "), _replace_control_characters, "%s")
    body = tabulate(rows, header, disable_numparse=True, colalign=grid.get_alignment() if rows else None)
    # File names in the notes must not be split.
    wrapper = textwrap.TextWrapper(TERMINAL_WIDTH, break_long_words=False, break_on_hyphens=False)
    caption, *notes = (
        wrapper.fill(_replace_control_characters(text)) for text in (grid.caption, *grid.notes)
    )
    return "\n\n".join(filter(None, (caption, body, "\n".join(notes))))


_LATEX_ESCAPES = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row these would be read as arguments of the line break before it.
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "γ": r"$\gamma$",
    "–": "--",
}


def _escape_latex_character(character: str) -> str:
    if character in _LATEX_ESCAPES:
        return _LATEX_ESCAPES[character]
    # pdflatex stops at any character that its fonts lack; Western accented letters are safe.
    is_safe = character < "\u0100" and unicodedata.normalize("NFD", character)[0].isascii()
    return character if is_safe else f"(U+{ord(character):04X})"


def _escape_latex(text: str) -> str:
    escaped = "".join(map(_escape_latex_character, _replace_control_characters(text)))
    return re.sub(r"(?<![\w-])-(?=\d)", "$-$", escaped).replace(r" $\pm$ ", r"\,$\pm$\,")


def _format_latex_row(row: Iterable[str]) -> str:
    return " & ".join(_style_row(row, _escape_latex, r"\textbf{%s}")) + r" \\"


def _format_latex_spans(grid: Grid) -> list[str]:
    cells, rules, first = [], [], 1
    for span, columns in groupby(grid.prepend_block_column("", grid.spans)):
        width = len(list(columns))
        cells.append(rf"\multicolumn{{{width}}}{{c}}{{{_escape_latex(span)}}}")
        if span:
            rules.append(rf"\cmidrule(lr){{{first}-{first + width - 1}}}")
        first += width
    return [" & ".join(cells) + r" \\", " ".join(rules)] if rules else []


def _paginate_blocks(grid: Grid) -> list[list[str]]:
    """Return the blocks' names, grouped into floats that each fit a page."""
    pages: list[list[str]] = [[]]
    for name in grid.blocks:
        if pages[-1] and sum(len(grid.blocks[block]) for block in (*pages[-1], name)) > ROWS_PER_FLOAT:
            pages.append([])
        pages[-1].append(name)
    return pages


def format_latex(grid: Grid, label: str) -> str:
    """Return floats for `\\input`. They need booktabs, and shrink to the line width with graphicx."""
    lines = []
    pages = _paginate_blocks(grid)
    # The starred float spans both columns of a two-column page.
    environment = "table*" if len(grid.get_alignment()) > 4 else "table"
    for number, page in enumerate(pages, start=1):
        caption = rf"\caption{{{_escape_latex(grid.caption)}}}\label{{tab:{label}}}"
        lines += [
            rf"\begin{{{environment}}}[htbp]",
            caption if number == 1 else rf"\centerline{{Table~\ref{{tab:{label}}}, continued.}}",
            r"\centering\footnotesize\setlength{\tabcolsep}{4pt}\smallskip",
            r"\providecommand{\resizebox}[3]{#3}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{''.join(side[0] for side in grid.get_alignment())}}}",
            r"\toprule",
            *_format_latex_spans(grid),
            _format_latex_row(grid.prepend_block_column(grid.block_heading, grid.headings)),
            *(
                line
                for name in page
                for line in (r"\midrule", *map(_format_latex_row, grid.get_block_rows(name)))
            ),
            r"\bottomrule",
            r"\end{tabular}}",
        ]
        if number == len(pages) and grid.notes:
            lines += [
                r"\par\smallskip\raggedright\scriptsize",
                *(rf"{_escape_latex(n)}\par" for n in grid.notes),
            ]
        lines.append(rf"\end{{{environment}}}")
    return "\n".join(lines) + "\n"


def _format_csv_field(value: object) -> object:
    return f"{value:z.2f}" if isinstance(value, float) else value


def format_csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    """Return `columns` of each row as CSV. Floats get two decimals, and missing values are empty."""
    text = io.StringIO()
    write_csv_rows(text, [columns, *([_format_csv_field(row.get(name)) for name in columns] for row in rows)])
    return text.getvalue()
