"""The status of a run or a cell."""

from enum import StrEnum


class Status(StrEnum):
    """The values are stored in records and CSV files. `PARTIAL` and `NOT_RUN` apply to cells only."""

    OK = "ok"
    DIVERGED = "diverged"
    FAILED = "failed"
    OUT_OF_MEMORY = "oom"
    REFUSED = "refused"
    MISSING_DATA = "missing-data"
    PARTIAL = "partial"
    NOT_RUN = "not-run"
