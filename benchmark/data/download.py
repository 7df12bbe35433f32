"""Find upstream files in the data directory, and download the missing ones."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmark.data.catalog import MissingData
from benchmark.data.compression import READ_ERRORS, find_archive_member
from benchmark.data.sources import RemoteFile

# The read timeout limits each wait for data, not the transfer. A server may be slow to start a large file.
CONNECT_TIMEOUT_SECONDS = 15
READ_TIMEOUT_SECONDS = 120
RETRY_COUNT = 2
CHUNK_BYTES = 2**16
ARCHIVE_DIRECTORY = "archives"


def find_file(file: RemoteFile, data_dir: Path) -> Path | None:
    """Return the path of `file` in `data_dir`, under its name or an alias, or None if it is missing."""
    path = data_dir / file.path
    return next(filter(Path.is_file, (path, *map(path.with_name, file.aliases))), None)


def fetch_files(files: Sequence[RemoteFile], data_dir: Path) -> list[Path]:
    """Return the local path of each file, downloading those that are missing.

    Args:
        files: The files to fetch.
        data_dir: The data directory. It is written to only if a file is missing.

    Raises:
        MissingData: A download failed. No later file is tried, and the error lists all that are missing.
    """
    paths = []
    for file in files:
        try:
            paths.append(find_file(file, data_dir) or _download_file(file, data_dir))
        except READ_ERRORS as error:
            missing_files = [candidate for candidate in files if not find_file(candidate, data_dir)]
            lines = [f"{file.path} is missing and was not downloaded: {error}"]
            lines += [_format_manual_step(missing_file, data_dir) for missing_file in missing_files]
            raise MissingData("\n  ".join(lines), [missing.path for missing in missing_files]) from error
    return paths


def _format_manual_step(file: RemoteFile, data_dir: Path) -> str:
    action = f"Unzip {Path(file.path).name} from" if file.is_archive_member else "Save"
    return f"{action} {file.url} as {data_dir / file.path}"


def _download_file(file: RemoteFile, data_dir: Path) -> Path:
    if os.environ.get("DECAF_OFFLINE", "0") not in ("", "0"):
        raise ConnectionError("DECAF_OFFLINE is set.")
    from filelock import FileLock  # It imports asyncio, which would delay commands that download nothing.

    path = data_dir / file.path
    # An archive is kept, so that it is downloaded once for all its members.
    download_path = data_dir / ARCHIVE_DIRECTORY / Path(file.url).name if file.is_archive_member else path
    for directory in (path.parent, download_path.parent):
        directory.mkdir(parents=True, exist_ok=True)
    with FileLock(download_path.with_name(f".{download_path.name}.lock")):
        if not path.is_file():  # The previous holder of the lock may have downloaded it.
            _retrieve_url(file.url, download_path, None if file.is_archive_member else file.sha256)
            if file.is_archive_member:
                _extract_member(download_path, path, file.sha256)
    return path


def _retrieve_url(url: str, path: Path, sha256: str | None) -> None:
    """Download `url` to `path` unless that exists. Without `sha256`, the content must be a zip file."""
    import pooch

    timeout = (CONNECT_TIMEOUT_SECONDS, READ_TIMEOUT_SECONDS)
    downloader = pooch.HTTPDownloader(progressbar=True, chunk_size=CHUNK_BYTES, timeout=timeout)

    def download_and_validate(url: str, temporary_path: str, registry: Any) -> None:
        os.unlink(temporary_path)  # Pooch creates it with mode 0600, but a data directory may be shared.
        downloader(url, temporary_path, registry)
        if sha256 is None and not zipfile.is_zipfile(temporary_path):
            raise ValueError(f"expected a zip file from {url}, received other or truncated content.")

    hashes: dict[str, Any] = {path.name: sha256}
    registry = pooch.Pooch(path.parent, "", hashes, {path.name: url}, retry_if_failed=RETRY_COUNT)
    registry.fetch(path.name, downloader=download_and_validate)  # type: ignore[arg-type]


def _extract_member(archive_path: Path, path: Path, sha256: str | None) -> None:
    """Extract the member named like `path` to `path`, provided that it matches `sha256`."""
    import pooch.hashes

    try:
        with zipfile.ZipFile(archive_path) as archive, TemporaryDirectory(dir=path.parent) as directory:
            member = find_archive_member(archive, path.name)
            pooch.Unzip([member], os.path.abspath(directory))(str(archive_path), "download", None)
            [extracted_path] = Path(directory).rglob(path.name)
            pooch.hashes.hash_matches(str(extracted_path), sha256, strict=True, source=path.name)
            extracted_path.replace(path)
    except READ_ERRORS as error:
        raise OSError(f"cannot extract it from {archive_path} (delete that to retry): {error}") from error
