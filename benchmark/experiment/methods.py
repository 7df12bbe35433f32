"""Method lookup: built in, in a user's file, or installed under an entry point."""

from __future__ import annotations

import ast
import hashlib
import inspect
import re
import sys
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import baselines
from benchmark.experiment.code_digest import compute_code_digest, get_training_code_digest
from benchmark.experiment.imports import Dependencies, find_dependencies
from decaf.errors import InputError, resolve_name
from decaf.method import Method

ENTRY_POINT_GROUP = "decaf_bench.methods"


class _ExternalCode(NamedTuple):
    source: bytes
    dependency_digest: str


_external_code: dict[type[Method], _ExternalCode] = {}
# The source of each module that a method file imports, when that file was last loaded.
_imported_sources: dict[str, bytes] = {}
_loaded_methods: dict[tuple[Path, bytes, str], type[Method]] = {}


def is_method_file(name_or_path: str) -> bool:
    return name_or_path.lower().endswith(".py")


def get_method_names() -> list[str]:
    """Return the names of the built-in methods, then those of the installed ones."""
    return list(dict.fromkeys([*baselines.methods(), *_get_entry_points()]))


def find_method(name_or_path: str) -> type[Method]:
    """Return the class of a built-in or installed method, or the one that a `.py` file defines."""
    if is_method_file(name_or_path):
        path = Path(name_or_path).resolve()
        try:
            return _load_from_file(path)
        except OSError as error:
            raise InputError(f"Cannot read the method file {name_or_path}: {error.strerror}.") from error
        except SyntaxError as error:
            raise InputError(f"Cannot load {path}: SyntaxError: {error.msg} (line {error.lineno})") from error
    built_in = baselines.methods()
    if name_or_path in built_in:
        return built_in[name_or_path]
    name = resolve_name(name_or_path, get_method_names(), "method")
    return built_in.get(name) or _load_from_entry_point(name)


def get_revision(method: type[Method]) -> str:
    """Return the revision that records store. For an external method it includes a digest of the file."""
    code = _external_code.get(method)
    return f"{method.revision}-{compute_code_digest([code.source])}" if code else str(method.revision)


def get_bytewise_revision(method: type[Method]) -> str:
    """Return the revision of an external method in older records, whose digest covers comments too."""
    code = _external_code.get(method)
    return f"{method.revision}-{hashlib.sha256(code.source).hexdigest()[:12]}" if code else ""


def get_code_digest(method: type[Method]) -> str:
    """Return the digest of this package's training code and of the modules that `method` imports."""
    code = _external_code.get(method)
    return "-".join(filter(None, (get_training_code_digest(), code and code.dependency_digest)))


def get_method_locator(name_or_path: str) -> str:
    """Return a method's canonical name, or its file's absolute path, which any worker can resolve."""
    return (
        str(Path(name_or_path).resolve()) if is_method_file(name_or_path) else find_method(name_or_path).name
    )


@cache
def _get_entry_points() -> dict[str, EntryPoint]:
    return {entry_point.name: entry_point for entry_point in entry_points(group=ENTRY_POINT_GROUP)}


def _load_from_file(path: Path) -> type[Method]:
    source = path.read_bytes()
    # Last in the search order, so that no file in that directory replaces a library.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    dependencies = find_dependencies(path, source)
    # A cluster's worker or a notebook outlives an edit, and must not keep the earlier modules.
    if any(_imported_sources.get(name, text) != text for name, text in dependencies.sources.items()):
        for name in dependencies.sources:
            sys.modules.pop(name, None)
        _loaded_methods.clear()
    if method := _loaded_methods.get((path, source, dependencies.compute_digest())):
        return method
    method = _execute_source(path, source)
    # The file may have extended `sys.path`.
    dependencies = find_dependencies(path, source)
    _imported_sources.update(dependencies.sources)
    _loaded_methods[path, source, dependencies.compute_digest()] = _register_method(
        method, source, dependencies
    )
    return method


def _execute_source(path: Path, source: bytes) -> type[Method]:
    # Executing the bytes that are hashed bypasses the bytecode cache, which may be stale.
    module = ModuleType(f"external_method_{hashlib.sha256(source).hexdigest()}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except Exception as error:
        raise InputError(f"Cannot load {path}: {type(error).__name__}: {error}") from error
    defined_classes = {
        entry
        for entry in vars(module).values()
        if _is_method_class(entry) and entry.__module__ == module.__name__
    }
    named_classes = [entry for entry in defined_classes if "name" in vars(entry)]
    if len(named_classes) != 1:
        raise InputError(
            f"{path} must define one subclass of Method that sets `name`, not {len(named_classes)}."
        )
    return named_classes[0]


@cache
def _load_from_entry_point(name: str) -> type[Method]:
    try:
        method = _get_entry_points()[name].load()
    except Exception as error:
        raise InputError(f"Cannot load the method '{name}': {type(error).__name__}: {error}") from error
    if not _is_method_class(method) or getattr(method, "name", None) != name:
        raise InputError(f"The entry point '{name}' must be a subclass of Method with that `name`.")
    path = Path(inspect.getfile(method))
    source = path.read_bytes()
    return _register_method(method, source, find_dependencies(path, source, method.__module__))


def _is_method_class(entry: object) -> bool:
    return isinstance(entry, type) and issubclass(entry, Method)


def _register_method(method: type[Method], source: bytes, dependencies: Dependencies) -> type[Method]:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_.+-]*", str(method.name)):
        raise InputError(
            f"Method.name must consist of lower-case letters, digits and _.+-, got '{method.name}'."
        )
    if method.name in baselines.methods():
        raise InputError(f"Method.name must differ from the built-in names, got '{method.name}'.")
    _external_code[method] = _ExternalCode(source, dependencies.compute_digest())
    if _replaces_backbone(method, [source, *dependencies.sources.values()]):
        method.uses_backbone = False
    return method


def _replaces_backbone(method: type[Method], sources: list[bytes]) -> bool:
    """Return whether `method` overrides `build`, and its code refers to no backbone or inherited `build`."""
    owners = method.__mro__[: method.__mro__.index(Method)]
    if any("uses_backbone" in vars(owner) for owner in owners):
        return False
    nodes = (node for source in sources for node in ast.walk(ast.parse(source)))
    attribute_names = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    return "build" in vars(method) and not attribute_names & {"backbone", "make_backbone", "build"}
