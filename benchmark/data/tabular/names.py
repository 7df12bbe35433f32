"""The column names that have a role, and the selection of the column for a role."""

from collections.abc import Mapping, Sequence

from benchmark.data.features.column import Table, get_source, normalise_name, quote_excerpt, quote_names
from decaf.errors import InputError

# The first name of each role takes precedence over the others.
ID_NAMES = ("id", "node_id", "nodeid", "node id", "node", "_id")
LABEL_NAMES = ("label", "labels", "target", "class", "y")
ENVIRONMENT_NAMES = ("env", "env_id", "environment")
ENDPOINT_NAMES = (
    ("source", "target"),
    ("from", "to"),
    ("src", "dst"),
    ("src_id", "dst_id"),
    ("source_id", "target_id"),
    ("node_1", "node_2"),
    ("node1", "node2"),
    ("id_1", "id_2"),
    ("id1", "id2"),
)


def get_known_names(settings: Mapping[str, str]) -> set[str]:
    """Return the column names that identify a header line."""
    selected_names = (normalise_name(value) for key, value in settings.items() if key.endswith("_column"))
    endpoint_names = (name for pair in ENDPOINT_NAMES for name in pair)
    return {*ID_NAMES, *LABEL_NAMES, *ENVIRONMENT_NAMES, "split", *endpoint_names, *selected_names} - {""}


def split_list(value: str) -> list[str]:
    """Return the items of the comma-separated setting `value`."""
    return [item.strip() for item in value.split(",") if item.strip()]


def require_column(table: Table, name: str, setting: str) -> str:
    """Return the normalised `name`, which the setting `setting` gave, if `table` has that column."""
    if normalise_name(name) not in table:
        raise InputError(
            f"{get_source(table)} has no column {quote_excerpt(name)}, which '{setting}' names. "
            f"Its columns are {quote_names(table)}."
        )
    return normalise_name(name)


def find_column(table: Table, names: Sequence[str]) -> str | None:
    """Return the first of `names` if `table` has it, or else the only other one that it has."""
    matches = [name for name in names if name in table]
    return matches[0] if len(matches) == 1 or names[0] in matches else None
