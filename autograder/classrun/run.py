"""One run of the grader over a class."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from autograder.classrun import folder, notices, upload
from autograder.classrun.folder import Purpose
from autograder.course import Materials
from autograder.files import write_whole
from autograder.gradebook import imports, mapping
from autograder.gradebook.attempts import Attempt
from autograder.gradebook.records import Enrolment, Field, Import
from autograder.gradebook.sheets import folder as sheets
from autograder.gradebook.sheets.adjustments import named_file
from autograder.gradebook.sheets.answers import answer_sheet
from autograder.gradebook.standings import attempts_to_mark
from autograder.gradebook.store import Gradebook, Record, now
from autograder.lms import PLAIN
from autograder.lms.download import Download
from autograder.lms.roster import Roster, RosterEntry
from autograder.model.marking import ConfinementPolicy, Marking
from autograder.model.standing import Standing, Status
from autograder.model.text import printable
from autograder.reports.write import write_reports


@dataclass(frozen=True)
class Options:
    """The settings of one run, mostly from the options of `autograder grade`."""

    purpose: Purpose = Purpose.CLASS
    workers: int | None = None
    confinement: ConfinementPolicy = ConfinementPolicy.REQUIRED
    """How to confine student code. Unless `purpose` is `CLASS`, `REQUIRED` acts as `OPTIONAL`."""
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
    """The outcome of a run, from which the command prints its summary."""

    out: Path
    standings: list[Standing]
    """Everyone in the gradebook, earlier batches included."""
    marked: int
    """How many students' work this run had to mark."""
    unchanged: int
    """How many students kept the marking of an earlier run."""
    changes: list[notices.Change]
    notes: list[str]
    upload_steps: list[str]
    """Instructions for giving upload/ to the LMS. The list is empty if the run had no roster."""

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
    with folder.open_folder(materials, out, may_be_new=True) as book:
        book.settings.missing_zero = options.missing_zero
        if options.purpose is not Purpose.CLASS:
            book.clear_imports()  # Own work and the demo keep no earlier attempts.
        return _run(book, materials, download, out, options)


def undo(
    materials: Materials, out: Path, number: int | None, roster: Roster | None, options: Options
) -> RunResult:
    """Take an import out of the gradebook in `out`, and write every output again."""
    with folder.open_folder(materials, out, may_be_new=False) as book:
        # Repeating an interrupted undo finishes it, and takes out nothing more.
        names_live_import = any(imported.number == number for imported in book.live_imports)
        if names_live_import or not book.settings.unfinished_undo:
            book.settings.unfinished_undo = imports.undo_import(book, number)
        book.settings.missing_zero = False  # A student whose work was undone must not get a zero.
        options = replace(options, source="undo --roster")
        return _run(book, materials, Download(PLAIN, [], roster), out, options)


def _run(
    book: Gradebook, materials: Materials, download: Download, out: Path, options: Options
) -> RunResult:
    """Import the download, read the sheets, mark what needs it, and write every output."""
    download = _with_known_zeros(download, book)
    notes = [book.settings.unfinished_undo] if book.settings.unfinished_undo else []
    notes += _import(book, materials, download, out, options)
    notes += sheets.read_sheets(book, out)
    marked = _mark(book, materials, out, options)
    upload.set_upload_aside(out)
    notes += [note for note in sheets.read_waiting_answers(book, out) if note not in notes]
    present = sheets.final_standings(book)
    book.commit()

    options.progress("Writing pages", 0, len(present))
    with folder.private_files(out):
        answers = answer_sheet(book, present, materials.model_answers)
        notes += sheets.write_sheets(book, out, present, answers)
        if options.purpose is Purpose.CLASS:
            notes += notices.class_notes(book, present)
        notes += _propose_mapping(book, out, download.mapping or out / mapping.MAPPING_FILE)
        page_of = write_reports(out, book.assignment, present, book.marking_of, answers)
        moved = list(notices.changes(book, present))
        _write_or_remove(out / folder.CHANGES_FILE, notices.changes_csv(moved) if moved else None)
        steps = []
        if download.roster:
            steps = upload.renew_upload(book, out, download.roster, present, page_of)
        else:
            notes += upload.discard_upload(out, present)

    # Do this last, so that if the run is interrupted, the next run still lists the changed marks.
    notices.remember_reported(book, present)
    book.settings.unfinished_undo = book.settings.old_copy = ""
    book.commit()
    unchanged = sum(bool(s.revision) and s.student not in marked for s in present)
    return RunResult(out, present, len(marked), unchanged, moved, notes, steps)


def _with_known_zeros(download: Download, book: Gradebook) -> Download:
    """Restore leading zeros to the roster's ids: `42` becomes `0042` if a download has `0042`."""
    if download.roster is None:
        return download
    earlier = (s.student for imported in book.live_imports for s in imported.submissions)
    known = [*earlier, *(submission.student for submission in download.submissions)]
    return replace(download, roster=download.roster.with_zeros_of(known))


def _import(
    book: Gradebook, materials: Materials, download: Download, out: Path, options: Options
) -> list[str]:
    """Add the download, its roster and the mapping to the gradebook. Return notes for staff."""
    roster = download.roster
    imported = Import(
        number=0,  # `add_import` numbers it.
        at=now(),
        submissions=tuple(imports.save_submission(book, work) for work in download.submissions),
        roster=tuple(map(_enrolment, roster.entries)) if roster else None,
        lms=roster.lms if roster else download.lms,
        title=download.title,
        source=options.source,
    )
    folder.claim_folder(book, out, options.purpose, imported.lms)
    imported = folder.refuse_wrong_download(book, materials, imported, options.confirm)
    earlier_imports = len(book.imports)
    imports.add_import(book, imported)
    notes = mapping.apply_mapping(book, download.mapping, out, imported, earlier_imports)
    return [*download.notes, *notes, *book.owners.notes, *notices.import_notes(book, imported)]


def _enrolment(entry: RosterEntry) -> Enrolment:
    return Enrolment(
        student=printable(entry.student),
        name=entry.name,
        public_ids=tuple(filter(None, entry.public_ids)),
        excused=entry.excused,
        takes_zero=entry.takes_zero,
        extension=imports.with_fixed_offset(entry.extension),
        submitted_at=imports.with_fixed_offset(entry.submitted_at),
        problem=entry.problem,
    )


def _mark(book: Gradebook, materials: Materials, out: Path, options: Options) -> set[str]:
    """Mark each attempt that can count and has no marking yet. Return who was marked."""
    confinement = options.confinement
    if options.purpose is not Purpose.CLASS and confinement is ConfinementPolicy.REQUIRED:
        confinement = ConfinementPolicy.OPTIONAL
    if options.regrade:
        book.outdate_markings()
    waiting = {
        f"{record.student} {attempt.number}": (record, attempt)
        for record, attempt in attempts_to_mark(book, confinement)
    }
    if not waiting:
        return set()
    # These modules are slow to load, and a rerun with nothing to mark does not need them.
    from autograder.grading.pool import Job, mark_all
    from autograder.intake.project import as_staff_chose

    def job(key: str, record: Record, attempt: Attempt) -> Job:
        files = book.files(attempt.digest)
        chosen = named_file(list(files), record.value(Field.FILE, attempt.fingerprint))
        if chosen:
            files = as_staff_chose(files, chosen, materials)
        return Job(key, files, attempt.confirmed)

    options.progress("Marking", 0, len(waiting))
    jobs = (job(key, *work) for key, work in waiting.items())
    markings = mark_all(
        materials,
        jobs,
        workers=options.workers,
        confinement=confinement,
        scheduler=options.scheduler,
    )
    with closing(markings):
        for done, (key, marking) in enumerate(markings, 1):
            if done == 1:
                # The first marking shows that the checks can run, so only now is the import saved.
                upload.set_upload_aside(out)
                book.commit()
            options.on_marking(marking)
            record, attempt = waiting[key]
            record.save_marking(attempt, marking)
            options.progress("Marking", done, len(waiting))
    return {record.student for record, _ in waiting.values()}


def _propose_mapping(book: Gradebook, out: Path, in_use: Path) -> Iterator[str]:
    """Write mapping-proposed.csv if any file is unmatched, and then say what to do with it."""
    path, proposal = out / folder.PROPOSED_MAPPING_FILE, mapping.proposed_mapping(book)
    _write_or_remove(path, proposal)
    if proposal:
        yield (
            f"{path} lists the unmatched files, with any likely owner. Check and complete it, "
            f"save it as {in_use}, and grade again."
        )


def _write_or_remove(path: Path, content: bytes | None) -> None:
    if content is None:
        path.unlink(missing_ok=True)
    else:
        write_whole(path, content)
