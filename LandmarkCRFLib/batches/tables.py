"""Writing the tables of an output folder. They cover the current results of all runs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..names import some_of
from .job import Job
from .journal import Journal
from .journal_format import Entry, Record
from .results import Results
from .review import REVIEW_FILE, ReviewItem, least_confident_first, review_table

_UNKNOWN_SETTINGS = "unknown"


def table_files(job: Job, folder: Path) -> list[str]:
    """The names of the tables of `job` that exist in `folder`, those of other settings included."""
    patterns = [pattern for table in job.tables for pattern in (table, _table_name(table, "*"))]
    return [path.name for pattern in patterns for path in folder.glob(pattern)]


def write_tables(job: Job, results: Results, names: Sequence[str], warn: Callable[[str], object]) -> list[ReviewItem]:
    """Write the tables of `job` and `review.csv`. Call it within `results.locked`.

    Results of other settings than the job's get tables of their own, which are deleted once they have no result.

    Args:
        job: The job that has run.
        results: The output folder's results.
        names: The cases of this run, in the order of its inputs.
        warn: Called with one line for each group of results of other or unknown settings.

    Returns:
        The rows of `review.csv`, whether or not the job writes it.
    """
    folder = results.folder
    groups: dict[str, list[str]] = {}
    presumed, forgotten, review = [], [], {}
    for entry in _Entries(results.journal, _in_order(results.journal, names)):
        if item := _review_item(entry, folder.folder):
            review[entry.case] = item
        if not _has_result(entry, folder.folder):
            continue
        if entry.settings:
            groups.setdefault(entry.settings, []).append(entry.case)
        elif entry.record == Record():
            forgotten.append(entry.case)
        elif entry.source and job.could_have_made(entry.record):
            groups.setdefault(job.settings, []).append(entry.case)
            presumed.append(entry.case)
        else:
            groups.setdefault(_UNKNOWN_SETTINGS, []).append(entry.case)
    _write_groups(job, results, groups)

    table, remedy = folder.folder / job.tables[0], "give those inputs again"
    for settings in (settings for settings in groups if settings != job.settings):
        kind = "an unknown" if settings == _UNKNOWN_SETTINGS else "another"
        warn(
            f"{table}: the rows of {some_of(groups[settings])} are in {_table_name(table.name, settings)}, "
            f"because they are of {kind} model or options; {remedy} to have one table"
        )
    if presumed:
        warn(f"{table}: includes {some_of(presumed)}, whose model was not recorded; {remedy} if it was another")
    if forgotten:
        warn(f"{table}: lacks {some_of(forgotten)}, whose journal is gone; {remedy}")

    for journal in results.journals[1:]:
        for name in journal:
            own = review.get(name)
            if (not own or (own.confidence is None and not own.problem)) and (
                item := _review_item(journal[name], folder.folder)
            ):
                review[name] = own if own and item.confidence is None else item
    items = least_confident_first(review.values())
    if job.asks_for(REVIEW_FILE) or (folder.folder / REVIEW_FILE).exists():
        folder.write(REVIEW_FILE, review_table(items))
    return items


def _write_groups(job: Job, results: Results, groups: Mapping[str, Sequence[str]]) -> None:
    """Write the job's tables once for each of `groups`, which lists cases by their settings. Delete its other ones."""
    stale = set(table_files(job, results.folder.folder))
    suffixes = {Path(file).suffix for file in stale}
    tables = [table for table in job.tables if job.asks_for(table) or Path(table).suffix in suffixes]
    # The job's own come last, so that no row is lost if the run is killed in between.
    for settings in sorted(groups, key=job.settings.__eq__):
        for table in tables:
            if text := job.table_text(table, _Entries(results.journal, groups[settings])):
                name = table if settings == job.settings else _table_name(table, settings)
                stale.discard(results.folder.write(name, text).name)
    for name in stale:
        results.folder.remove(name)


@dataclass(frozen=True)
class _Entries:
    """The entries of `cases`, read from the journal on each iteration so that memory never holds them all."""

    journal: Journal
    cases: Sequence[str]

    def __iter__(self) -> Iterator[Entry]:
        return (self.journal[case] for case in self.cases)


def _in_order(journal: Journal, names: Sequence[str]) -> list[str]:
    """The journal's cases in the order of their arrival, but `names` in their own order among themselves."""
    given = dict.fromkeys(name for name in names if name in journal)
    following = iter(given)
    return [next(following) if name in given else name for name in journal]


def _table_name(table: str, settings: str) -> str:
    return table.replace(".", f"-other-{settings}.")


def _has_result(entry: Entry, folder: Path) -> bool:
    return not entry.problem and any((folder / name).exists() for name in list(entry.checksums)[:1])


def _review_item(entry: Entry, folder: Path) -> ReviewItem | None:
    """The row of `entry`. None if its input is unknown, its result was deleted, or it failed and its image is gone."""
    if not entry.source:
        return None
    images, spacing = tuple(map(Path, entry.source.images)), entry.source.spacing_mm
    if entry.problem:
        return ReviewItem(entry.case, images, spacing, problem=entry.problem) if images[0].exists() else None
    if not _has_result(entry, folder):
        return None
    landmark, confidence = entry.record.least_confident()
    return ReviewItem(
        entry.case, images, spacing, folder.absolute() / next(iter(entry.checksums)), confidence, landmark
    )
