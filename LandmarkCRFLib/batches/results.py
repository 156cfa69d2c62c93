"""The results in an output folder, across runs and processes: which input has which name, and what is stored for it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

from ..data.cases import Case
from ..data.inputs import longer_names
from ..data.outputs import OutputFolder
from ..errors import InputError
from ..io.files import reporting_errors, stem_of
from ..names import name_key
from .identity import is_same_input, lookup_keys, resolved_paths
from .journal import Journal
from .journal_format import JOURNAL_FILES, Entry, Record, Source
from .review import REVIEW_FILE, ReviewItem, read_review


class Results:
    """The journals of `folder`, as the command whose journal is named `journal_file` uses them.

    `predict` and `segment` share one set of names, so that a case's name means one input in all files of the folder.
    Use the journals and all methods only within `locked`.

    Attributes:
        folder: The output folder.
        journal: The command's own journal.
        journals: That one, and then the other command's.
    """

    def __init__(self, folder: OutputFolder, journal_file: str) -> None:
        self.folder = folder
        self._files = sorted(JOURNAL_FILES, key=lambda file: file != journal_file)
        self.journals = [Journal(folder.folder / file) for file in self._files]
        self.journal = self.journals[0]
        self._spellings: dict[str, set[str]] = defaultdict(set)  # of the names in use, by `name_key`
        self._names: dict[tuple[str, ...], list[str]] = defaultdict(list)  # by `lookup_keys`; may be out of date

    @property
    def exists(self) -> bool:
        """Whether a batch has written to the folder. It needs no lock."""
        return any((self.folder.folder / file).exists() for file in (*JOURNAL_FILES, REVIEW_FILE))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder's lock, with the journals up to date. Raises `InputError` if a file cannot be accessed."""
        with self.folder.locked(), reporting_errors(self.folder.folder):
            try:
                self._read_new_entries()
                yield
            finally:
                for journal in self.journals:
                    journal.close()  # Windows cannot replace a file that another process has open

    def prepare(self) -> None:
        """Compact the journal, and copy from `review.csv` the inputs of the results that no journal has a source for.

        Those are the results of the first release, and those whose journal was deleted.
        """
        self.journal.compact()
        self._read_new_entries()
        with suppress(InputError):
            for item in read_review(self.folder.folder):
                self._recover_source(item)

    def add(self, entry: Entry, journal: Journal | None = None) -> None:
        """Append `entry` to `journal`, by default the command's own."""
        (self.journal if journal is None else journal).add(entry)
        self._index(entry)

    def find(self, case: Case, source: Source, record: Record | None = None) -> str | None:
        """The name under which the folder knows the input `case`, or None. See `is_same_input` for the arguments."""
        names = [*chain.from_iterable(self._names.get(key, ()) for key in lookup_keys(source)), case.name, source.name]
        for journal in self.journals:
            for name in dict.fromkeys(names):
                is_available = name in journal and (journal is self.journal or name not in self.journal)
                if is_available and is_same_input(journal[name], source, record):
                    return name
        return None

    def name_for(self, case: Case, source: Source, record: Record | None = None) -> str:
        """Like `find`, but a new input gets a free name: its own, or else one extended by its folder or a number."""
        if known := self.find(case, source, record):
            return known
        if name_key(case.name) not in self._spellings:
            return case.name
        spellings = self._spellings[name_key(case.name)]
        holders = (journal[name].source for journal in self.journals for name in spellings if name in journal)
        others = [Case(case.name, tuple(map(Path, holder.resolved))) for holder in holders if holder][:1]
        longer = longer_names([case, *others])[0]
        names = chain([longer], (f"{longer}_{number}" for number in count(2)))
        return next(name for name in names if name_key(name) not in self._spellings)

    def _read_new_entries(self) -> None:
        for journal in self.journals:
            for entry in journal.read_new_entries():
                self._index(entry)

    def _index(self, entry: Entry) -> None:
        self._spellings[name_key(entry.case)].add(entry.case)
        for key in lookup_keys(entry.source) if entry.source else ():
            if entry.case not in self._names[key]:
                self._names[key].append(entry.case)

    def _recover_source(self, item: ReviewItem) -> None:
        if not item.result or not item.images or not item.result.exists():
            return
        stem = stem_of(item.images[0])
        name = stem if f"_{stem}_" in f"_{item.case}_" else item.case  # without what told it from its namesakes
        for file, journal in zip(self._files, self.journals, strict=True):
            if entry := journal.get(item.case):
                # The row may be older than the entry, or of the other command's input of that name.
                if entry.source or round(entry.record.least_confident()[1] or 0, 4) != item.confidence:
                    continue
            elif item.result.name == JOURNAL_FILES[file](item.case):
                entry = Entry(item.case, None, {item.result.name: None}, Record())
            else:
                continue
            images, output = tuple(map(str, item.images)), str(self.folder.folder.resolve())
            source = Source(name, images, resolved_paths(item.images), item.spacing_mm, output)
            self.add(replace(entry, source=source), journal)
