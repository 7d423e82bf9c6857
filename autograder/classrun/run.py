"""One run of the grader over a class."""

from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from autograder.classrun import folder, notices, upload
from autograder.classrun.folder import Purpose
from autograder.classrun.notices import Change
from autograder.course import Materials
from autograder.files import write_whole
from autograder.gradebook import imports
from autograder.gradebook.counted_attempt import Rules, Unmarked, unmarked
from autograder.gradebook.migration import open_gradebook
from autograder.gradebook.records import Enrolment, Import
from autograder.gradebook.sheets.adjustments import named_file
from autograder.gradebook.sheets.folder import Sheets
from autograder.gradebook.standings import standings
from autograder.gradebook.store import Gradebook, now
from autograder.lms import PLAIN
from autograder.lms.download import Download
from autograder.lms.mapping import MAPPING_FILE, proposed_mapping, read_mapping, saved_mapping
from autograder.lms.roster import Roster, RosterEntry
from autograder.model.marking import ConfinementPolicy, Marking
from autograder.model.standing import MarkingOf, Standing, Status
from autograder.model.submission import MappingFile
from autograder.model.text import printable
from autograder.reports.write import write_reports


@dataclass(frozen=True)
class Options:
    """How to go about a run."""

    purpose: Purpose = Purpose.CLASS
    workers: int | None = None
    confinement: ConfinementPolicy = ConfinementPolicy.REQUIRED
    """Which guards will do. For own work and the demo, `REQUIRED` is relaxed to `OPTIONAL`."""
    scheduler: str | None = None
    missing_zero: bool = False
    regrade: bool = False
    """Whether to mark unchanged work too."""
    progress: Callable[[str, int, int], object] = lambda stage, done, total: None
    on_marking: Callable[[Marking], object] = lambda marking: None
    """This is called with each new marking, before any page is written."""
    confirm: bool = False
    """Whether to take a download that looks like another assignment's."""
    source: str = ""
    """What to call the download in the gradebook's history."""


@dataclass(frozen=True)
class RunResult:
    """What a finished run has to tell."""

    out: Path
    standings: list[Standing]
    """Everyone in the gradebook, earlier batches included."""
    marked: int
    """How many students' work this run had to mark."""
    unchanged: int
    """How many kept the marking of an earlier run."""
    changes: list[Change]
    notes: list[str]
    upload_steps: list[str]
    """What to do with upload/. It is empty without a roster."""

    @property
    def needing_attention(self) -> list[Standing]:
        return [s for s in self.standings if s.status is Status.NEEDS_ATTENTION]


def grade_class(
    materials: Materials, download: Download, out: Path, options: Options | None = None
) -> RunResult:
    """Add `download` to the gradebook in `out`, mark what needs it, and write every output.

    If the run cannot start, it raises `KitError`, and the marks and reports stay as they were.
    `open_marks` fetches the full markings afterwards.
    """
    options = options or Options()
    folder.refuse_foreign_folder(out)
    with open_gradebook(out, materials.assignment) as book:
        book.settings = replace(book.settings, missing_zero=options.missing_zero)
        if options.purpose is not Purpose.CLASS:
            book.clear_imports()  # The files count as they are now, whatever they were before.
        download = _with_known_zeros(download, book)
        notes = _import(book, materials, download, out, options)
        return _finish(book, materials, download, out, options, notes)


def undo(
    materials: Materials, out: Path, number: int | None, roster: Roster | None, options: Options
) -> RunResult:
    """Take an import out of the gradebook in `out`, and write every output again."""
    with folder.open_graded(out, materials.assignment) as book:
        # The same command finishes an undo that was interrupted, and takes out nothing more.
        note = book.settings.unfinished_undo
        if not note or any(made.number == number for made in book.live_imports):
            note = notices.on_undoing(imports.undo_import(book, number))
        # Those whose work has just gone must not get a zero unasked.
        book.settings = replace(book.settings, missing_zero=False, unfinished_undo=note)
        download = _with_known_zeros(Download(PLAIN, [], roster), book)
        notes = _import(book, materials, download, out, replace(options, source="undo --roster"))
        return _finish(book, materials, download, out, options, [note, *notes])


def _import(
    book: Gradebook, materials: Materials, download: Download, out: Path, options: Options
) -> list[str]:
    """Add the download, its roster and the mapping to the gradebook. Return notes for staff."""
    roster = download.roster
    made = Import(
        0,
        now(),
        tuple(imports.save_submission(book, submission) for submission in download.submissions),
        tuple(map(_enrolment, roster.entries)) if roster else None,
        lms=roster.lms if roster else download.lms,
        title=download.title,
        source=options.source,
    )
    folder.claim(book, out, materials.assignment, options.purpose, made.lms)
    made = folder.refuse_wrong_download(book, materials, made, options.confirm)
    earlier_imports = len(book.imports)
    imports.add_import(book, made)
    notes = list(download.notes)
    if mapping := download.mapping or _mapping_last_used(book, out):
        path = mapping.path.resolve()
        is_folders_own = path.with_suffix(".csv") == out.resolve() / MAPPING_FILE
        source = "" if is_folders_own else str(path)
        if is_folders_own and book.settings.mapping_source:
            notes.append(f"{mapping.path} was used, in place of {book.settings.mapping_source}.")
        notes += imports.MappingReader(book, made, mapping.rows, source).read(earlier_imports)
    return [*notes, *book.owners.notes, *notices.on_import(book, made)]


def _enrolment(entry: RosterEntry) -> Enrolment:
    return Enrolment(
        printable(entry.student),
        entry.name,
        tuple(filter(None, entry.public_ids)),
        entry.excused,
        entry.takes_zero,
        imports.with_fixed_offset(entry.extension),
        imports.with_fixed_offset(entry.submitted_at),
        entry.problem,
    )


def _mapping_last_used(book: Gradebook, out: Path) -> MappingFile | None:
    """Return the folder's own mapping file, or None if the stored rows are to stay as they are."""
    if book.settings.mapping_source:
        return None
    if path := saved_mapping(out):
        return read_mapping(path)
    was_deleted = any(row.source == "" for row in book.mapping)
    return MappingFile(out / MAPPING_FILE) if was_deleted else None


def _finish(
    book: Gradebook,
    materials: Materials,
    download: Download,
    out: Path,
    options: Options,
    notes: list[str],
) -> RunResult:
    """Read the sheets, mark what needs it, and write every output."""
    assignment, rules = materials.assignment, folder.rules_of(book, materials)
    sheets = Sheets(book, rules, out)
    sheets.read()
    if options.regrade:
        book.outdate_markings()

    def begin() -> None:
        """Keep the import and the decisions. Until now, a failure has changed nothing."""
        upload.set_upload_aside(out)
        book.commit()
        if sheets.have_new_decisions:
            # Write it at once, so that an interrupted run leaves a sheet that is current.
            with folder.private_files(out):
                sheets.write_adjustments(standings(book, rules))

    marked = _mark(book, materials, rules, options, begin)
    upload.set_upload_aside(out)
    present = sheets.settle()
    book.commit()
    moved = notices.changes(book.last_reported(), present)
    with folder.private_files(out):
        answers = sheets.write(present, materials.model_answers)
        book.commit()
        notes += [*sheets.notes, *notices.on_marks(book, rules, present, moved)]
        if options.purpose is Purpose.CLASS:
            notes += notices.on_class(book, download, present)
        notes += _propose_mapping(book, out, download.mapping)
        marking_of = _marking_with_progress(book, len(present), options)
        page_of = write_reports(out, assignment, present, marking_of, answers)
        _write_or_remove(out / folder.CHANGES_FILE, notices.changes_csv(moved) if moved else None)
        steps = []
        if download.roster:
            steps = upload.renew_upload(book, out, assignment, download, present, page_of)
        else:
            notes += upload.marks_to_clear(out, present)
            if upload.discard_upload(out):
                notes.append(
                    "The earlier upload/ was removed. Grade with --roster to write it again."
                )
    # This comes last, so that a run which is cut short leaves its changes for the next to list.
    book.save_reported(present)
    book.settings = replace(book.settings, upgraded_from=0, unfinished_undo="")
    book.commit()
    unchanged = sum(bool(s.revision) and s.student not in marked for s in present)
    return RunResult(out, present, len(marked), unchanged, moved, notes, steps)


def _with_known_zeros(download: Download, book: Gradebook) -> Download:
    """Put back the leading zeros of ids that only an earlier batch shows in full."""
    if download.roster is None:
        return download
    earlier = (s.student for made in book.live_imports for s in made.submissions)
    known = [*earlier, *(submission.student for submission in download.submissions)]
    return replace(download, roster=download.roster.with_zeros_of(known))


def _mark(
    book: Gradebook, materials: Materials, rules: Rules, options: Options, begin: Callable[[], None]
) -> Collection[str]:
    """Return who was marked. `begin` is called once a marking shows that the checks can run."""
    confinement = options.confinement
    if options.purpose is not Purpose.CLASS and confinement is ConfinementPolicy.REQUIRED:
        confinement = ConfinementPolicy.OPTIONAL
    waiting = {
        f"{work.student} {work.attempt.number}": work for work in unmarked(book, rules, confinement)
    }
    if not waiting:
        return ()
    # Imported only here, so that a rerun with nothing to mark does not pay for it.
    from autograder.grading.pool import Job, mark_all

    options.progress("Marking", 0, len(waiting))
    markings = mark_all(
        materials,
        (
            Job(key, _files(book, materials, work), work.attempt.confirmed)
            for key, work in waiting.items()
        ),
        workers=options.workers,
        confinement=confinement,
        scheduler=options.scheduler,
    )
    with closing(markings):
        for done, (key, marking) in enumerate(markings, 1):
            if done == 1:
                begin()
            options.on_marking(marking)
            work = waiting[key]
            book.save_marking(work.student, work.attempt.fingerprint, work.marked_with, marking)
            book.commit()
            options.progress("Marking", done, len(waiting))
    return {work.student for work in waiting.values()}


def _files(book: Gradebook, materials: Materials, work: Unmarked) -> dict[str, bytes]:
    from autograder.intake.project import as_staff_chose

    files = book.files(work.attempt.digest)
    chosen = named_file(list(files), work.file) if work.file else None
    return as_staff_chose(files, chosen, materials) if chosen else files


def _marking_with_progress(book: Gradebook, total: int, options: Options) -> MarkingOf:
    """Each page that is written fetches one marking, so the fetches tell how far writing is."""
    fetched: set[str] = set()

    def marking_of(standing: Standing) -> Marking | None:
        fetched.add(standing.student)
        options.progress("Writing pages", len(fetched), total)
        return book.marking_of(standing)

    return marking_of


def _propose_mapping(book: Gradebook, out: Path, in_use: MappingFile | None) -> list[str]:
    path, proposal = out / folder.PROPOSED_MAPPING_FILE, proposed_mapping(book)
    _write_or_remove(path, proposal)
    if not proposal:
        return []
    mapping = in_use.path if in_use else out / MAPPING_FILE
    return [
        f"{path} lists the unmatched files, with any likely owner. Check and complete it, save it "
        f"as {mapping}, and grade again."
    ]


def _write_or_remove(path: Path, content: bytes | None) -> None:
    if content is None:
        path.unlink(missing_ok=True)
    else:
        write_whole(path, content)
