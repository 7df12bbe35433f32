"""A table's captions and notes: its protocol, its caveats, and why cells are incomplete."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from benchmark.data.catalog import find_dataset
from benchmark.experiment.records import Record
from benchmark.experiment.search import Search
from benchmark.report.declaration import Row
from benchmark.report.entries import STALE_REASON, STATUS_LABELS, Entry, Results, format_row_title
from benchmark.report.protocol_labels import describe_protocol

MAX_LISTED_CELLS = 4  # A reason that applies to more cells gives only their count.


def describe_selection(is_searched: bool) -> str:
    """Return the selection rule. `is_searched` says whether any method had several candidate settings."""
    if not is_searched:
        return "No setting is searched; epochs are chosen on validation alone."
    return (
        "Settings are searched on the first seed and the winner runs on every seed; "
        "settings and epochs are chosen on validation alone."
    )


def format_sentence(text: str) -> str:
    return f"{text.rstrip('.')}." if text else ""


def format_devices(records: Iterable[Record]) -> str:
    return ", ".join(sorted({record.device for record in records})) or "none, as nothing has run"


def list_method_caveats(rows: Iterable[Row]) -> list[str]:
    methods = dict.fromkeys(row.method_info for row in rows)
    return [format_sentence(f"{method.title}: {method.caveat}") for method in methods if method.caveat]


def describe_conditions(results: Results) -> str:
    """Return the protocol, device and selection rule of the scores, followed by the caveats."""
    devices = format_devices(record for entry in results for record in entry.outcome.records)
    searches = {row: results.get_searches([row]) for row in results.rows}
    choices = dict.fromkeys(case.backbones for case in results.cases if len(case.backbones) > 1)
    parts = [
        f"Profile: {describe_protocol(results)}.",
        f"Device: {devices}.",
        describe_selection(any(search.has_several_settings for search in results.get_searches())),
        *(f"So is each method's best backbone, among {', '.join(choice).upper()}." for choice in choices),
        _describe_class_weights(searches),
        _describe_message_passing(searches[results.rows[0]]),
        *dict.fromkeys(format_sentence(find_dataset(case.dataset).caveat) for case in results.cases),
        *list_method_caveats(results.rows),
        *_describe_added_rows(searches),
        results.table.note,
        *describe_stale_entries(results),
    ]
    return " ".join(filter(None, parts))


def create_caption(results: Results) -> str:
    seeds = results.protocol.seed_count
    spread = f"mean ± sample standard deviation over n={seeds} seeds" if seeds > 1 else "on one seed"
    return f"{results.table.title}. Test macro-F1 (%), {spread}. {describe_conditions(results)}"


def _describe_added_rows(searches: Mapping[Row, list[Search]]) -> Iterator[str]:
    for row, row_searches in searches.items():
        if row.is_added and not any(search.candidates[0].backbone for search in row_searches):
            yield f"{row.method_info.title} uses none of the backbones."
        if row.stored_info:
            yield f"{row.method_info.title} is from an earlier command, and its code may have changed since."


def _describe_message_passing(searches: Iterable[Search]) -> str:
    if {dict(search.dataset_key.settings).get("inductive") for search in searches} == {False}:
        return "Messages pass over the whole graph, in training too."
    return ""


def _describe_class_weights(searches: Mapping[Row, list[Search]]) -> str:
    balance_values = {
        row: {
            bool(dict(settings).get("balance"))
            for search in row_searches
            for _, settings in search.candidates
        }
        for row, row_searches in searches.items()
    }
    titles = dict.fromkeys(row.method_info.title for row in balance_values if balance_values[row] == {True})
    prefix = "Class weights, with selection by balanced accuracy (balance=true), are used"
    if any(len(flags) > 1 for flags in balance_values.values()):
        return f"{prefix} where the table says so."
    if not titles:
        return "No method uses class weights."
    return f"{prefix} {'only ' * ({False} in balance_values.values())}by {', '.join(titles)}."


def list_incomplete_reasons(entries: Iterable[Entry]) -> list[str]:
    """Return one line for each reason for which `entries` are absent or partial."""
    groups = defaultdict(list)
    for entry in entries:
        if not entry.is_complete:
            groups[entry.status, entry.reason].append(entry)
    return [
        format_sentence(f"{STATUS_LABELS.get(status, status)} ({_format_entry_names(group)}): {reason}")
        for (status, reason), group in groups.items()
    ]


def describe_stale_entries(entries: Iterable[Entry]) -> list[str]:
    """Return a note that names the `entries` whose scores come from other training code, if there are any."""
    stale_entries = [entry for entry in entries if entry.is_stale]
    return [f"Stale ({_format_entry_names(stale_entries)}): {STALE_REASON}."] if stale_entries else []


def _format_entry_names(entries: list[Entry]) -> str:
    if len(entries) > MAX_LISTED_CELLS:
        return f"{len(entries)} cells"
    return "; ".join(f"{format_row_title(entry.row)} on {entry.case.label}" for entry in entries)


def describe_effect_spaces(results: Results) -> list[str]:
    """Return a note with the effect space that validation selected for DeCaf, by cell and seed."""
    descriptions = [
        f"{entry.case.label}: {''.join(space[0].upper() for space in entry.effect_spaces)}"
        for entry in results
        if entry.row == Row("decaf") and entry.effect_spaces
    ]
    prefix = "DeCaf's effect space, a letter for each seed (L logit, P probability)."
    return [f"{prefix} {'; '.join(descriptions)}."] if descriptions else []
