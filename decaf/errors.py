"""The package's exceptions."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A name, setting, file or graph is wrong. The message names the cause."""


class DivergedError(ArithmeticError):
    """Training produced values that are not finite."""


class FallbackError(RuntimeError):
    """A step cannot use graph replay or the kernels. The trainer restarts it eagerly on the torch backend."""


def summarize_error(error: BaseException) -> str:
    """Return the type of `error` and the first line of its message."""
    first_line = str(error).partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"


def resolve_name(name: str, known: Iterable[str], kind: str) -> str:
    """Return the entry of `known` that equals `name` in any letter case.

    Raises:
        InputError: there is none. The message calls the name a `kind`, and suggests the closest entry.
    """
    entries = {entry.lower(): entry for entry in known}
    key = name.strip().lower()
    if key in entries:
        return entries[key]
    closest = get_close_matches(key, entries, n=1, cutoff=0.5)
    hint = f" Did you mean '{entries[closest[0]]}'?" if closest else ""
    raise InputError(f"Unknown {kind} '{name}'.{hint} Known: {', '.join(entries.values())}.")
