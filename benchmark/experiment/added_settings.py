"""Settings that are newer than some stored records, and the values that those records were trained with.

A record or a stored protocol that lacks such a setting is read as having the value listed here, so a new
setting does not change the identity of existing runs. A listed value never changes, even if the default does.
"""

from collections.abc import Mapping
from fnmatch import fnmatchcase

from decaf.settings import Value

SettingsByPattern = Mapping[str, Mapping[str, Value]]

# The keys are `fnmatch` patterns of the names in records, such as "*", "decaf*" or "own:*".
ADDED_METHOD_SETTINGS: SettingsByPattern = {"*": {"metric": "auto"}}
ADDED_DATA_SETTINGS: SettingsByPattern = {}


def restore_added_settings(
    settings: Mapping[str, Value], name: str, added_settings: SettingsByPattern
) -> dict[str, Value]:
    """Return the stored `settings` of the method or dataset `name`, completed from `added_settings`."""
    return dict(sorted({**_get_implied_values(name, added_settings), **settings}.items()))


def omit_added_settings(
    settings: Mapping[str, Value], name: str, added_settings: SettingsByPattern
) -> dict[str, Value]:
    """Return `settings` without the items that `restore_added_settings` adds."""
    implied_items = _get_implied_values(name, added_settings).items()
    return dict(item for item in settings.items() if item not in implied_items)


def _get_implied_values(name: str, added_settings: SettingsByPattern) -> dict[str, Value]:
    groups = (values for pattern, values in added_settings.items() if name and fnmatchcase(name, pattern))
    return {key: value for values in groups for key, value in values.items()}
