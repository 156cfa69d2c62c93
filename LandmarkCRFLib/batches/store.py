"""One job's results in an output folder during one run: which cases are up to date, and storing the others."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from ..data.cases import Case
from ..data.outputs import OutputFolder
from ..io.signatures import file_signature
from ..release import release_digest
from .identity import source_of
from .job import CaseOutput, Job, Task
from .journal_format import Entry, Record, Source
from .results import Results
from .review import REVIEW_FILE, ReviewItem
from .tables import table_files, write_tables


class Store:
    """Keeps the results of `job` in `folder`. Each method takes the folder's lock itself.

    Attributes:
        names: The name in the folder of each case that is done.
        warnings: Lines for the user. They are collected, since a callback may block while the lock is held.
    """

    def __init__(self, job: Job, folder: OutputFolder) -> None:
        self.names: dict[Case, str] = {}
        self.warnings: list[str] = []
        self._job, self._results, self._output = job, Results(folder, job.journal_file), folder.folder.resolve()
        self._signatures: dict[Case, str | None] = {}

    def open(self, cases: Sequence[Case]) -> dict[Case, str]:
        """Read the journals, and return the names under which the folder already knows any of `cases`.

        Raises:
            InputError: A file that the run would replace has been edited, or the job cannot use the folder.
        """
        job, results, folder, known = self._job, self._results, self._results.folder, {}
        job.require_usable(folder.folder)
        with results.locked() if results.exists else nullcontext():
            folder.require_replaceable([REVIEW_FILE, *table_files(job, folder.folder)])
            if results.exists:
                results.prepare()
                known = {case: name for case in cases if (name := results.find(case, self.source(case)))}
            # The folder has checked the main files, which are named like annotations.
            folder.require_replaceable(
                file for case in cases for file in job.file_names(known.get(case, case.name))[1:]
            )
        return known

    def resume(self, tasks: Sequence[Task], keep_pinned: bool = False) -> None:
        """Take the signatures of `tasks`, and finish each case whose stored result has its signature and is intact.

        With `keep_pinned`, a result with pins is finished whatever its signature, since it holds the user's work.
        """
        results, self._signatures = self._results, {task.case: _signature(self._job, task) for task in tasks}
        if not results.exists:
            return
        with results.locked():
            for case, signature in self._signatures.items():
                source = self.source(case)
                entry = results.journal.get(results.find(case, source) or "")
                if entry is None or entry.problem or signature is None:
                    continue
                if entry.signature != signature:
                    if keep_pinned and _has_pins(entry.record):
                        self.names[case] = entry.case
                        self.warnings.append(
                            f"{entry.case}: keeps its pinned landmarks, which its masks do not follow; for masks "
                            "at those points, put its markups file beside the image and segment with --annotated"
                        )
                    continue
                stored, files = entry.checksums, self._job.file_names(entry.case)
                if all(stored.get(file) and results.folder.checksum(file) == stored[file] for file in files):
                    if entry.source and (current := replace(source, pixels=entry.source.pixels)) != entry.source:
                        results.add(replace(entry, source=current))  # reached by another link, or the output has moved
                    self._finish(case, entry)

    def add(self, case: Case, output: CaseOutput) -> None:
        """Name, write and journal one result under one lock, so that two runs never take the same name."""
        results, record, source = self._results, output.record, replace(self.source(case), pixels=output.pixels)
        with results.locked():
            name = results.name_for(case, source, record)
            files = self._job.file_names(name)
            for file, content in zip(files, output.contents, strict=True):
                results.folder.write(file, content)
            checksums = {file: results.folder.checksum(file) for file in files}
            record = replace(record, prediction=record.prediction and replace(record.prediction, case=name))
            results.add(entry := Entry(name, self._signatures[case], checksums, record, source, self._job.settings))
        self._finish(case, entry)

    def close(self, problems: Mapping[Case, str]) -> list[ReviewItem]:
        """Journal the `problems` of the cases that are not done, write the tables, and return the review's rows."""
        with self._results.locked():
            for case, problem in problems.items():
                if case not in self.names:
                    self._add_failure(case, problem)
            names = [self.names[case] for case in self._signatures]
            return write_tables(self._job, self._results, names, self.warnings.append)

    def source(self, case: Case) -> Source:
        """How the journal describes the input `case`."""
        return source_of(case, self._job.channels, self._output)

    def _add_failure(self, case: Case, problem: str) -> None:
        source = self.source(case)
        name = self.names[case] = self._results.name_for(case, source)
        entry = self._results.journal.get(name) or Entry(name, None, {}, Record())
        source = replace(source, pixels=entry.source.pixels if entry.source else None)
        self._results.add(replace(entry, source=source, problem=problem))

    def _finish(self, case: Case, entry: Entry) -> None:
        self.names[case] = entry.case
        if entry.case != case.name:
            self.warnings.append(f"{case.images[0]}: its results are named {entry.case}, to tell it from other inputs")
        if not entry.record.proven:
            self.warnings.append(
                f"{entry.case}: the search reached its limit, so this is the best answer found, not a proven one"
            )


def _has_pins(record: Record) -> bool:
    """Only a pin has a confidence of exactly 1."""
    return record.prediction is not None and 1 in (record.prediction.confidence or {}).values()


def _signature(job: Job, task: Task) -> str | None:
    """The signature of all files and values that the task's result depends on."""
    case, landmarks = task.case, task.landmarks and replace(task.landmarks, source=Path())
    files = [*case.images, *filter(None, [task.pins])]
    return file_signature(files, release_digest(), job.dependencies(), case.channels, case.spacing_mm, landmarks)
