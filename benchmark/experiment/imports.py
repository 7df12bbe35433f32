"""The modules that an external method imports, found from its source without executing it."""

from __future__ import annotations

import ast
import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name
from pathlib import Path

from benchmark.experiment.code_digest import compute_code_digest
from decaf.errors import InputError

# This project has a digest of its own, and records state the versions of the libraries that it trains with.
_UNTRACKED_PACKAGES = {"benchmark", "baselines", "decaf", "torch", "numpy", "scipy", "numba", "triton"}
_INSTALLATION_DIRECTORIES = {"site-packages", "dist-packages"}


@dataclass
class Dependencies:
    """The code that a module imports, directly or not.

    Attributes:
        sources: The source of each of the user's modules, by module name.
        binary_digests: A digest of the files of each installed package or compiled module, by name.
    """

    sources: dict[str, bytes] = field(default_factory=dict)
    binary_digests: dict[str, str] = field(default_factory=dict)

    def compute_digest(self) -> str:
        """Return a digest that ignores the comments of `sources`; empty if there are no dependencies."""
        digests = {name: compute_code_digest([source]) for name, source in self.sources.items()}
        items = sorted((digests | self.binary_digests).items())
        return hashlib.sha256(repr(items).encode()).hexdigest()[:12] if items else ""


def find_dependencies(path: Path, source: bytes, module_name: str = "") -> Dependencies:
    """Follow the imports of a method's module, including those inside functions.

    Args:
        path: The module's file.
        source: Its content.
        module_name: Its name if it is part of a package, whose modules then count as the user's own.
    """
    dependencies, visited_names = Dependencies(), {module_name}
    own_package = module_name.partition(".")[0]
    pending_names = list(_list_imports(source, _get_package_name(module_name, path)))
    while pending_names:
        name = pending_names.pop()
        if name in visited_names or name.partition(".")[0] in _UNTRACKED_PACKAGES:
            continue
        visited_names.add(name)
        spec = _find_spec(name)
        if not module_name and "." not in name:
            _check_not_shadowed(name, spec, path)
        if spec is None or not spec.origin or name.partition(".")[0] in sys.stdlib_module_names:
            continue
        file = Path(spec.origin)
        is_installed = _INSTALLATION_DIRECTORIES & set(file.parts) and name.partition(".")[0] != own_package
        if is_installed or file.suffix != ".py":
            dependencies.binary_digests[name] = _hash_module_files(file)
            continue
        dependency_source = file.read_bytes()
        with suppress(SyntaxError):  # Importing it raises the error, with its location.
            pending_names += _list_imports(dependency_source, _get_package_name(name, file))
            dependencies.sources[name] = dependency_source
    return dependencies


def _get_package_name(module_name: str, path: Path) -> str:
    return module_name if path.stem == "__init__" else module_name.rpartition(".")[0]


@cache
def _list_imports(source: bytes, package_name: str) -> tuple[str, ...]:
    """Return the absolute name of each module that `source` may import, and of its parent packages."""
    names = []
    for name in (name for node in ast.walk(ast.parse(source)) for name in _get_imported_names(node)):
        with suppress(ImportError):  # A relative import outside a package.
            parts = resolve_name(name, package_name).split(".")
            names += [".".join(parts[: index + 1]) for index in range(len(parts))]
    return tuple(filter(None, names))


def _get_imported_names(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Import(names=aliases):
            yield from (alias.name for alias in aliases)
        case ast.ImportFrom(module=module, names=aliases, level=level):
            yield from ("." * level + ".".join(filter(None, (module, alias.name))) for alias in aliases)
        case ast.Call(func=function, args=[ast.Constant(value=str(name)), *_]):
            if ast.unparse(function).endswith(("import_module", "__import__", "LazyModule")):
                yield name


def _find_spec(name: str) -> ModuleSpec | None:
    # `importlib.util.find_spec` would import the parent packages, and answer from `sys.modules`.
    parent_name, _, child_name = name.rpartition(".")
    if not parent_name:
        return next(filter(None, (finder.find_spec(name, None) for finder in sys.meta_path)), None)
    parent = _find_spec(parent_name)
    locations = parent and parent.submodule_search_locations
    return PathFinder.find_spec(child_name, list(locations)) if locations else None


def _check_not_shadowed(name: str, spec: ModuleSpec | None, path: Path) -> None:
    """Raise `InputError` if a module `name` lies beside `path`, and importing `name` finds another."""
    neighbour = PathFinder.find_spec(name, [str(path.parent)])
    if not (spec and spec.origin and neighbour and neighbour.origin):
        return
    if Path(spec.origin).resolve() != Path(neighbour.origin).resolve():
        raise InputError(
            f"Cannot load {path}: `import {name}` finds {spec.origin} before {neighbour.origin}. "
            "Rename the latter."
        )


@cache
def _hash_module_files(file: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(file.parent.rglob("*.py")) if file.name == "__init__.py" else [file]:
        digest.update(path.read_bytes())
    return digest.hexdigest()
