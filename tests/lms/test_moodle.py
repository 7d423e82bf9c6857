import io
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from autograder.lms.download import read_download
from autograder.model.errors import KitError
from autograder.model.standing import Status
from autograder.tables import csv_bytes
from tests.support.lms import (
    ASSIGNMENT,
    MOODLE_FILES,
    MOODLE_ROSTER,
    SUBMITTED,
    WITH_DUE_DATE,
    authors,
    content,
    problems,
    standings_of,
    worksheet,
)

REAL = Path(__file__).parents[3] / "shared" / "lms" / "moodle"
real_files = pytest.mark.skipif(not REAL.is_dir(), reason="No files from a real Moodle are here.")

GROUPS = worksheet(
    (1, "Sam Okafor", SUBMITTED, "Team_B's"),
    (2, "Zoë Núñez", SUBMITTED, "Team A"),
    (3, "Dara Quill", SUBMITTED, "Team A"),
    (4, "Noor Vale", SUBMITTED, "Default group"),
)
GROUP_FILES = {
    "Team A_1_assignsubmission_file/perceptron.py": "zoe",
    "Team Bs_2_assignsubmission_file/perceptron.py": "sam1",
    "Default group_assignsubmission_file/perceptron.py": "sam2",
}


@real_files
@pytest.mark.parametrize(
    ("files", "sheet", "expected"),
    [
        ("individual-folders", "individual", {"2": "zoe", "3": "dara", "4": "sam1", "5": "sam2"}),
        ("individual-flat", "individual-after-grading", {"2": "zoe", "3": "dara", "4": "sam1"}),
        ("blind-folders", "blind", {"6": "zoe", "7": "dara", "8": "sam1", "10": "sam2"}),
    ],
)
def test_real_downloads(files, sheet, expected):
    roster = REAL / f"worksheet-{sheet}.csv"
    download = read_download(REAL / f"submissions-{files}.zip", ASSIGNMENT, roster=roster)
    assert authors(download).items() >= expected.items()
    assert (len(authors(download)), len(download.roster.entries)) == (4, 5)
    assert all(submission.submitted_at.hour == 19 for submission in download.submissions)


@real_files
@pytest.mark.parametrize(
    ("roster", "cause"),
    [("worksheet-blind.csv", "another assignment's"), ("gradebook-export.csv", "no participant")],
)
def test_real_files_that_do_not_belong_together(roster, cause):
    with pytest.raises(KitError, match=cause):
        read_download(REAL / "submissions-individual-folders.zip", ASSIGNMENT, roster=REAL / roster)


@pytest.mark.parametrize(
    "start",
    [
        "Dara 2 OQuill_3_assignsubmission_file_",
        "Dara 2 OQuill_3_assignsubmission_file_/",
        "Dara 2 OQuill_3_assignsubmission_file/",
        "dq_77_Dara 2 OQuill_3_assignsubmission_file/",
        "OQuill Dara 2_3_assignsubmission_file/",
        "Participant_3_assignsubmission_file/",
    ],
)
def test_every_layout(read, start):
    download = read({f"{start}a_1_b.py": "dara"}, worksheet((3, "Dara_2 O'Quill")))
    (submission,) = download.submissions
    assert (submission.student, submission.name) == ("3", "Dara_2 O'Quill")
    assert (submission.problem, submission.files[0].name) == ("", "a_1_b.py")


@pytest.mark.parametrize("saved_as", ["Lukasz Isik Dang", "?ukasz I??k ??ng"])
def test_letters_that_a_spreadsheet_replaced_raise_no_doubt(read, saved_as):
    files = {"Łukasz Işık Đặng_3_assignsubmission_file/a.py": "dara"}
    assert authors(read(files, worksheet((3, saved_as)))) == {"3": "dara"}


def test_online_text_joins_the_students_files(read):
    files = MOODLE_FILES | {"Sam Okafor_4_assignsubmission_onlinetext/onlinetext.html": b"<p>"}
    assert [len(s.files) for s in read(files, MOODLE_ROSTER).submissions] == [2, 1, 1]


def test_a_draft_needs_attention(read):
    roster = MOODLE_ROSTER.replace(SUBMITTED, "Draft (not submitted) - 2 hours late", 1)
    download = read(MOODLE_FILES, roster)
    assert list(problems(download)) == ["4"]
    assert "draft" in problems(download)["4"]


def test_the_identifiers_are_found_under_any_heading(read, upload):
    sent = upload(read(MOODLE_FILES, MOODLE_ROSTER.replace("Identifier", "Kennung")))
    assert (sent.headings[0], sent.rows[0][0][:12]) == ("Kennung", "Participant ")


def test_a_german_worksheet_goes_back_in_german(read, upload):
    roster = (
        "ID;Vollständiger Name;Status;Bewertung;Bestwertung;Bewertung kann geändert werden;"
        "Zuletzt geändert (Abgabe);Zuletzt geändert (Bewertung)\n"
        "Teilnehmer/in4;Sam Okafor;Zur Bewertung abgegeben;;7,50;Ja;"
        "Mittwoch, 4. März 2026, 21:07;-\n"
        "Teilnehmer/in5;Sam Okafor;Entwurf (nicht abgegeben);;7,50;Ja;-;-\n"
        "Teilnehmer/in2;Zoë Núñez;Zur Bewertung abgegeben;;7,50;Nein;-;-\n"
    )
    download = read(MOODLE_FILES, roster.encode("cp1252"), of=WITH_DUE_DATE)
    assert download.submissions[0].submitted_at.isoformat() == "2026-03-04T21:07:00-05:00"
    sent = upload(download)
    assert sent.headings == ["ID", "Bewertung", "Zuletzt geändert (Bewertung)"]
    assert sent.rows == [["Teilnehmer/in4", "7.5", "-"]]
    assert "Zoë Núñez (id 2, mark 0). Moodle says that their grade cannot be changed" in sent.steps


@pytest.mark.parametrize(
    "students",
    [
        [(14, "Sam Okafor"), (15, "Sam Okafor"), (12, "Zoë Núñez")],
        [(2, "Sam Okafor"), (4, "Sam Okafor"), (5, "Zoë Núñez")],
    ],
)
def test_another_assignments_worksheet_is_refused(read, students):
    with pytest.raises(KitError, match="another assignment's"):
        read(MOODLE_FILES, worksheet(*students))


def test_one_number_under_another_name_is_nobodys(read):
    download = read(MOODLE_FILES, MOODLE_ROSTER.replace("Zoë Núñez", "Ada Byron"))
    assert authors(download) == {"4": "sam1", "5": "sam2"}
    assert "Ada Byron" in problems(download)["Zoë Núñez_2"]


def test_a_name_that_a_code_page_lost_still_matches(read):
    roster = worksheet((4, "Łukasz 李")).encode("cp1252", "replace")
    assert authors(read({"Łukasz 李_4_assignsubmission_file/a.py": "sam1"}, roster)) == {
        "4": "sam1"
    }


def test_a_group_number_is_not_a_participant_number(read, upload):
    download = read(GROUP_FILES, GROUPS)
    assert authors(download) == {"1": "sam1", "2": "zoe", "3": "zoe", "4": "sam2"}
    sent = upload(download)
    assert [row[1] for row in sent.rows] == ["50", "0", "0", "17.5"]
    assert sorted(sent.feedback) == [
        "Team A_1_assignsubmission_file_/feedback.html",
        "Team Bs_2_assignsubmission_file_/feedback.html",
    ]
    assert b"# zoe" in sent.feedback["Team A_1_assignsubmission_file_/feedback.html"]
    assert "another way to: Noor Vale (id 4)" in sent.steps


def test_a_groups_page_holds_nothing_of_one_members(read, upload):
    download = read(GROUP_FILES, GROUPS)
    own = {"score": 15, "override_reason": "Did it all", "comment": "See me"}
    standings = [replace(s, **own) if s.student == "2" else s for s in standings_of(download)]
    sent = upload(download, standings)
    assert sent.feedback == upload(download).feedback
    assert ["See me" in row[3] for row in sent.rows] == [False, True, False, False]


def test_older_group_downloads_have_a_copy_for_each_member(read):
    files = {
        "Team A-Zoë Núñez_2_assignsubmission_file_/a.py": "zoe",
        "Team A-Dara Quill_3_assignsubmission_file_/a.py": "zoe",
        "Team Bs-Participant_1_assignsubmission_file_/a.py": "sam1",
        "Default group-Noor Vale_4_assignsubmission_file_/a.py": "sam2",
    }
    assert authors(read(files, GROUPS)) == {"1": "sam1", "2": "zoe", "3": "zoe", "4": "sam2"}


@pytest.mark.parametrize(
    ("more_files", "newcomer"),
    [
        ({}, (SUBMITTED, "Team_A")),
        ({"Team A_9_assignsubmission_file/a.py": "sam1"}, (SUBMITTED, "Team A")),
        ({}, ("No submission", "Team A")),
    ],
)
def test_groups_that_collide_need_attention(read, more_files, newcomer):
    roster = GROUPS + worksheet((5, "Ada Byron", *newcomer)).partition("\n")[2]
    download = read(GROUP_FILES | more_files, roster)
    assert authors(download) == {"1": "sam1", "4": "sam2"}
    assert "the same name" in problems(download)["Team A_1"]


def test_a_group_download_with_a_worksheet_that_has_no_groups(read):
    with pytest.raises(KitError, match="another assignment's"):
        read(GROUP_FILES, MOODLE_ROSTER)


def test_the_upload(read, upload):
    files = MOODLE_FILES | {"Noor Vale_1_assignsubmission_file/<b>'x'.py": "sam1"}
    sent = upload(read(files, MOODLE_ROSTER))
    assert sent.headings == ["Identifier", "Grade", "Last modified (grade)", "Feedback comments"]
    assert sent.rows[3][3].startswith(
        '<p><span class="nolink">Perceptron: 20 / 20 <br>Graded file: &lt;b&gt;'
    )
    assert b"# sam2" in sent.feedback["Sam Okafor_5_assignsubmission_file_/feedback.html"]
    assert 'modified more recently" unticked' in sent.steps
    assert '"Set grade" for 4 of the students' in sent.steps


def test_work_that_the_download_lacks_gets_no_zero(read, upload):
    download = read(dict(list(MOODLE_FILES.items())[:2]), MOODLE_ROSTER)
    zeros = [
        s if s.attempts else replace(s, status=Status.GRADED, score=0)
        for s in standings_of(download)
    ]
    sent = upload(download, zeros)
    assert [row[0][-1] for row in sent.rows] == ["4", "5", "1"]
    assert "(id 2, mark 0). The LMS shows an attempt" in sent.steps


def test_a_scale_is_refused(read):
    with pytest.raises(KitError, match="not graded in points"):
        read(MOODLE_FILES, MOODLE_ROSTER.replace("Maximum Grade", "Scale"))


def translated(status, rows, before=(), after=(), workflow=(), blind=False):
    """A worksheet whose headings are in no language, for students 4, 5, 2 and then 1."""
    names = {4: "Sam Okafor", 5: "Sam Okafor", 2: "Zoë Núñez", 1: "Noor Vale"}
    table = [
        [f"Partecipante {n}"]
        + ([] if blind else [names[n], f"s{n}@example.com", *before])
        + [status[state], *(cell.format(n) for cell in after), "", "50,00", *workflow]
        + ["Não" if state == "locked" else "Sim", time, "-", ""]
        for n, (state, time) in zip(names, rows, strict=False)
    ]
    return csv_bytes([[f"見出し{place}" for place in range(len(table[0]))], *table]).decode()


ITALIAN = "mercoledì, 4 marzo 2026, 21:07", "Consegnato", "Bozza (non consegnato)", "Nessuna"
JAPANESE = "2026年 03月 4日(水曜日) 21:07", "評定のため提出", "下書き (未提出)", "提出なし"
CHINESE = "2026年03月4日 星期三 21:07", "已提交", "草稿（未提交）", "未提交"


@pytest.mark.parametrize("language", [ITALIAN, JAPANESE, CHINESE])
@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"blind": True},
        {"before": ["0010", "Informatica"]},
        {"after": ["", "", ""]},
        {"workflow": ["Non valutato"]},
        {"workflow": ["Non valutato"], "after": ["Prof. Rossi"]},
    ],
)
def test_a_worksheet_in_any_language(read, upload, language, shape):
    time, submitted, draft, nothing = language
    status = {"in": submitted, "locked": submitted, "draft": draft, "out": nothing}
    rows = [("in", time), ("draft", time), ("locked", time), ("out", "-")]
    files = MOODLE_FILES
    if "blind" in shape:
        files = {"Partecipante_" + name.partition("_")[2]: who for name, who in files.items()}
    download = read(files, translated(status, rows, **shape), of=WITH_DUE_DATE)
    assert authors(download) == {"4": "sam1", "2": "zoe"}
    assert "draft" in problems(download)["5"]
    assert download.submissions[0].submitted_at.isoformat() == "2026-03-04T21:07:00-05:00"
    assert [entry.handed_in for entry in download.roster.entries] == [True, True, True, False]
    sent = upload(download)
    assert [row[:3] for row in sent.rows] == [["Partecipante 4", "50", "-"]]
    width = len(translated(status, rows, **shape).partition("\n")[0].split(","))
    grade = width - 6 - ("workflow" in shape)
    assert sent.headings == [f"見出し{place}" for place in (0, grade, width - 2, width - 1)]
    assert ("Released" in sent.steps) == ("workflow" in shape)


def test_a_worksheet_that_is_only_partly_translated(read):
    roster = translated({"in": "Consegnato"}, [("in", ITALIAN[0])] * 3)
    for place, heading in ((3, "Status"), (4, "Grade"), (6, "Grade can be changed")):
        roster = roster.replace(f"見出し{place}", heading)
    assert authors(read(MOODLE_FILES, roster)) == {"4": "sam1", "5": "sam2", "2": "zoe"}


def test_groups_in_another_language(read):
    roster = translated({"in": "Consegnato"}, [("in", ITALIAN[0])] * 2, after=["Gruppo {}"])
    files = {"Gruppo 5_4_assignsubmission_file/a.py": "zoe"}
    assert authors(read(files, roster)) == {"5": "zoe"}


@pytest.mark.parametrize(
    "remark",
    [
        "Extension granted until: Friday, 6 March 2026, 11:59 PM",
        "2 hours late - Graded - Extension granted until: Friday, March 6, 2026, 11:59 PM -  -",
        "Graded – Extension granted until: Friday, 6 March 2026, 11:59 PM",
        "Not markedExtension granted until: Friday, 6 March 2026, 11:59 PM - ",
        "Prolongation accordée jusqu'au vendredi 6 mars 2026, 23:59",
        "次の日時まで延長が許可されました: 2026年 03月 6日(金曜日) 23:59",
    ],
)
def test_an_extension_is_read(read, remark):
    roster = MOODLE_ROSTER.replace(SUBMITTED, f"{SUBMITTED} - {remark}", 1)
    first, second, *_ = read(MOODLE_FILES, roster, of=WITH_DUE_DATE).roster.entries
    assert (first.extension.isoformat(), second.extension) == ("2026-03-06T23:59:00-05:00", None)


def test_an_extension_that_cannot_be_read_holds_the_work(read):
    roster = MOODLE_ROSTER.replace(SUBMITTED, f"{SUBMITTED} - Until: 06/03/2026 23:59", 1)
    assert "cannot be read" in problems(read(MOODLE_FILES, roster, of=WITH_DUE_DATE))["4"]


def test_an_overridden_due_date_is_an_extension(read):
    dates = ["", "mercoledì, {} marzo 2026, 23:59", ""]
    roster = translated({"in": "Consegnato"}, [("in", ITALIAN[0])] * 3, after=dates)
    entries = read(MOODLE_FILES, roster, of=WITH_DUE_DATE).roster.entries
    assert [entry.extension and entry.extension.day for entry in entries] == [None, 5, None]


def test_a_reopened_attempt_gets_no_zero_and_is_explained(read, upload):
    download = read(MOODLE_FILES, MOODLE_ROSTER.replace("No submission", "Reopened - 2 days late"))
    assert not download.roster.entries[-1].takes_zero
    assert "Noor Vale (id 1). Moodle has reopened" in upload(download).steps


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_two_files_under_one_name_in_a_flat_zip_are_held(read):
    flat = io.BytesIO()
    with zipfile.ZipFile(flat, "w") as archive:
        for author in ("sam1", "sam2"):
            archive.writestr("Sam Okafor_4_assignsubmission_file_perceptron.py", content(author))
    assert "in folders" in problems(read(flat.getvalue(), MOODLE_ROSTER))["4"]


def test_names_lost_to_a_code_page_are_blamed_on_it(read):
    files = {"王伟_4_assignsubmission_file/a.py": "sam1"}
    with pytest.raises(KitError, match="is not in UTF-8"):
        read(files, worksheet((4, "Íõ Î°")).encode("cp1252"))


@pytest.mark.parametrize(
    "held",
    [
        "Is a < b? See me.",
        "Is a < b? Perceptron: 7 / 20 step: 0 / 2 (End of the automatic\nfeedback.) See me.",
        "Is a < b? See me. Perceptron: 7.5 / 20 step: 0 / 2",
    ],
)
def test_what_staff_wrote_in_moodle_outlasts_the_upload(read, upload, held):
    sent = upload(read(MOODLE_FILES, MOODLE_ROSTER.replace(",-,\n", f',-,"{held}"\n', 1)))
    theirs, _, ours = sent.rows[0][3].partition('<p><span class="nolink">')
    assert theirs.replace("<br>", "").strip() == "Is a &lt; b? See me."
    assert ours.startswith("Perceptron: 20 / 20")
