"""Profiles: the number of seeds, the search, and the fixed settings."""

from __future__ import annotations

import hashlib
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from benchmark.experiment.cell import Cell
from decaf.errors import InputError, resolve_name
from decaf.settings import SEARCHES, SettingSpec, Value

MAX_SUFFIX_LENGTH = 80


@dataclass(frozen=True)
class Profile:
    """The parameters that determine the runs of a cell.

    Attributes:
        seed_count: The number of seeds, counted from 0.
        search: One of `decaf.settings.SEARCHES`.
        fixed: Settings for every method or dataset that has them.
        per_method: Further settings by method name, which override `fixed`.
        overrides_cell_profile: Whether it also applies to cells that name a profile of their own.
        file_tags: What differs from the default profile, for the names of output files.
    """

    name: str
    seed_count: int = 5
    search: str = "standard"
    fixed: Mapping[str, Value] = field(default_factory=dict)
    per_method: Mapping[str, Mapping[str, Value]] = field(default_factory=dict)
    overrides_cell_profile: bool = False
    file_tags: tuple[str, ...] = field(default=(), compare=False)

    @property
    def file_suffix(self) -> str:
        """What follows a table's or a figure's name in its files' names; empty for the default profile."""
        text = "".join(f"-{tag}" for tag in self.file_tags)
        safe_text = re.sub(r"[^a-z0-9_.=-]", "_", text.lower())[:MAX_SUFFIX_LENGTH]
        return text if safe_text == text else f"{safe_text}-{_compute_digest(self.file_tags)}"

    def resolve_for_cell(self, cell: Cell) -> Profile:
        return load_profile(cell.profile) if cell.profile and not self.overrides_cell_profile else self

    def apply_overrides(self, seed_count: int | None, no_search: bool, fixed: Mapping[str, Value]) -> Profile:
        """Return this profile with the command line's overrides, which its new name lists for captions."""
        assignments = [f"{key}={value}" for key, value in sorted(fixed.items())]
        overrides = assignments + ["no search"] * no_search
        tags = assignments + ["no-search"] * (no_search and self.search != "none")
        tags += [f"seeds={seed_count}"] * (seed_count not in (None, self.seed_count))
        return replace(
            self,
            name=f"{self.name} ({', '.join(overrides)})" if overrides else self.name,
            file_tags=(*self.file_tags, *tags),
            seed_count=seed_count or self.seed_count,
            search="none" if no_search else self.search,
            fixed={**self.fixed, **fixed},
            per_method={
                method: {key: value for key, value in settings.items() if key not in fixed}
                for method, settings in self.per_method.items()
            },
        )


PROFILES = {
    "smoke": Profile(
        "smoke",
        2,
        "none",
        {"hidden": 16, "epochs": 4, "eval_every": 2, "warmup_epochs": 1},
        overrides_cell_profile=True,
        file_tags=("smoke",),
    ),
    "standard": Profile("standard"),
    "paper": Profile(
        "paper",
        5,
        "paper",
        {"lr": 1e-3, "weight_decay": 1e-5, "epochs": 500, "effect_epochs": 200, "patience": 0},
        {"irm": {"warmup_epochs": 100}, "rex": {"warmup_epochs": 50}},
        file_tags=("paper",),
    ),
}


def load_profile(name_or_path: str | Path) -> Profile:
    """Return a built-in profile, or one read from a TOML file."""
    path = Path(name_or_path)
    if path.suffix.lower() != ".toml":
        return PROFILES[resolve_name(str(name_or_path), PROFILES, "profile")]
    try:
        return _parse_profile(path.stem, tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot use the profile {path}: {error}") from error


def _parse_profile(name: str, document: dict[str, Any]) -> Profile:
    keys = ("base", "seeds", "search", "settings", "methods")
    values = {resolve_name(key, keys, "key"): value for key, value in document.items()}
    base = PROFILES[resolve_name(str(values.get("base", "standard")), PROFILES, "profile")]
    fixed = _parse_section(values.get("settings", {}), "settings")
    return replace(
        base,
        # The suffix distinguishes a user's profile from a built-in one in captions.
        name=f"{name}.toml",
        file_tags=(name, _compute_digest(document)),
        seed_count=int(SettingSpec(1, low=1).parse("seeds", values.get("seeds", base.seed_count))),
        search=resolve_name(str(values.get("search", base.search)), SEARCHES, "search"),
        fixed={**base.fixed, **fixed},
        per_method=_merge_per_method(
            base,
            fixed,
            {
                method: _parse_section(settings, f"methods.{method}")
                for method, settings in _parse_section(values.get("methods", {}), "methods").items()
            },
        ),
    )


def _compute_digest(content: object) -> str:
    return hashlib.sha256(ascii(content).encode()).hexdigest()[:8]


def _merge_per_method(
    base: Profile, fixed: Mapping[str, Value], per_method: Mapping[str, Mapping[str, Value]]
) -> dict[str, dict[str, Value]]:
    """Return the per-method settings of `base`, without the keys of `fixed`, and updated by `per_method`."""
    inherited = base.apply_overrides(None, False, fixed).per_method
    return {
        name: {**inherited.get(name, {}), **per_method.get(name, {})} for name in {**inherited, **per_method}
    }


def _parse_section(content: object, title: str) -> dict[str, Any]:
    if not isinstance(content, dict):
        raise InputError(f"'{title}' must be a section, [{title}], got {content!r}.")
    return {key.lower(): value for key, value in content.items()}
