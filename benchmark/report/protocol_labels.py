"""Text that states the protocol of a score: its profile, method revision and training settings."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from benchmark.experiment.search import Search
from benchmark.report.entries import Results

_SETTING_TITLES = {"epochs": "epoch limit", "patience": "patience", "lr": "learning rate"}


def describe_searches(searches: Sequence[Search]) -> str:
    """Return, for example, "standard (revision 1, epoch limit 300, patience 50, learning rate 0.003)".

    Args:
        searches: At least one search. All have the same profile.
    """
    revisions = {search.method: search.revision for search in searches}
    ((common_revision, _),) = Counter(revisions.values()).most_common(1)
    parts = [f"revision {common_revision}"]
    parts += [
        f"{method} at {revision}" for method, revision in revisions.items() if revision != common_revision
    ]
    items = {item for search in searches for candidate in search.candidates for item in candidate.settings}
    for name, title in _SETTING_TITLES.items():
        values = sorted(value for key, value in items if key == name)
        parts.append(f"{title} {' or '.join(map(str, values))}")
    return f"{searches[0].profile_name} ({', '.join(parts)})"


def describe_protocol(results: Results) -> str:
    """Return the description of each profile in `results`, the table's own first."""
    searches_by_profile: dict[str, list[Search]] = defaultdict(list, {results.protocol.profile_name: []})
    for search in results.get_searches():
        searches_by_profile[search.profile_name].append(search)
    first, *others = (
        describe_searches(group) if group else name for name, group in searches_by_profile.items()
    )
    text = first + "".join(f", and {other} where the table says so" for other in others)
    return text if results.protocol.is_current else f"{text}, which is not the current code's protocol"


def list_protocols(tables: Iterable[Results]) -> list[str]:
    """Return one sentence for each distinct protocol of `tables`, naming the tables that use it."""
    headings_by_protocol = defaultdict(list)
    for results in tables:
        headings_by_protocol[describe_protocol(results)].append(results.table.heading)
    return [f"{', '.join(headings)}: profile {text}." for text, headings in headings_by_protocol.items()]
