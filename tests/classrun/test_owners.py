"""Whose each file and each decision is, over several runs."""

from dataclasses import replace

import pytest

from autograder.model.errors import KitError
from tests.support.classrun import MATERIALS, Staff, canvas_roster, uploaded, worksheet
from tests.support.gradebook import WRITTEN, edit_sheet, read_rows, sheet_rows, write_rows

ROSTER = canvas_roster("1:ann", "2:bob", "3:cy", "4:di")
NO_LOGINS = canvas_roster("1", "2", "3", "4")
NOBODY = dict.fromkeys("1234")
CLASS = {"3/sums.py": "13", "4/sums.py": "14"}
WHY = "why (out of 3)"


@pytest.mark.parametrize("in_the_same_run", [False, True])
@pytest.mark.parametrize("by_mapping", [False, True])
def test_decisions_follow_the_person_when_a_roster_is_added(
    tmp_path, marked, in_the_same_run, by_mapping
):
    staff = Staff(tmp_path, replace(MATERIALS, assignment=WRITTEN.assignment))
    files = {"ann.py": "5", "bob.py": "10", "cy.py": "20", "di.py": "12 Because."}
    roster = (NO_LOGINS if by_mapping else ROSTER).replace(",20", ",23")
    staff.grade(files)
    left_open = sheet_rows(staff.out)
    staff.decide("ann", override="17")
    staff.decide("bob", adjust="2", comment="Neat.")
    staff.decide("cy", excused="yes")
    staff.decide("di", **{WHY: "3"})
    if not in_the_same_run:
        staff.grade(files)
    if by_mapping:
        staff.grade(files, roster)
        staff.map("ann,1", "bob,2", "cy,3", "di,4")
    marked.clear()
    for given in (roster, None, roster):
        assert staff.grade(files, given) == {"1": 17, "2": 12, "3": 20, "4": 15}
        assert staff.standings["2"].comment == "Neat."
    assert (uploaded(staff.out), marked) == ({"1": 17, "2": 12, "4": 15}, [])
    edit_sheet(staff.out, "cy", {"notes": "From an old copy"}, left_open)
    assert staff.grade(files, roster)["1"] == 17
    assert (list(sheet_rows(staff.out)), staff.row("3")["notes"]) == (
        list("1234"),
        "From an old copy",
    )
    staff.decide("1", override="")
    assert staff.grade(files, roster)["1"] == 5


def test_an_override_follows_the_person_and_an_adjustment_lapses_on_new_work(staff):
    staff.grade({"ann.py": "5", "bob.py": "10"})
    staff.decide("ann", override="17")
    staff.decide("bob", adjust="2")
    marks = staff.grade({"doeal_1_901_sums.py": "6", "doeal_2_902_sums.py": "11"}, ROSTER)
    assert marks == NOBODY | {"1": 17, "2": 11}
    assert "An adjustment has lapsed" in staff.notes


def test_decisions_go_back_to_the_old_id_when_the_roster_is_undone(staff):
    staff.grade({"ann.py": "5", "bob.py": "10"})
    staff.email("cy.py", "7", ROSTER)
    staff.decide("1", override="17")
    staff.email("cy.py", "7", ROSTER)
    assert staff.undo() == {"ann": 17, "bob": 10}


def test_a_sheet_with_no_version_may_have_a_row_for_each_of_a_persons_ids(staff):
    staff.email("stray.py", "5", NO_LOGINS)
    (staff.out / "adjustments.csv").write_text("student,adjust,notes\nstray,2,\n1,,Seen\n")
    staff.map("stray,1")
    assert (staff.grade({}, NO_LOGINS)["1"], staff.row("1")["notes"]) == (7, "Seen")


def test_two_rows_with_no_version_that_disagree_on_one_person_are_a_conflict(staff):
    staff.grade({"ann.py": "5"}, ROSTER)
    (staff.out / "adjustments.csv").write_text("student,adjust\nann,2\n1,3\n")
    assert (staff.grade({}, ROSTER)["1"], staff.row("1")["adjust"]) == (None, "[check] 2 or 3")


def test_two_ids_of_one_person_with_different_entries_are_a_conflict(staff):
    staff.email("stray.py", "5", NO_LOGINS)
    staff.decide("stray", override="15")
    staff.decide("1", override="12", extension="2")
    staff.grade({}, NO_LOGINS)
    staff.map("stray,1")
    staff.decide("stray", notes="Seen")
    for _ in range(2):
        assert staff.grade({}, NO_LOGINS) == NOBODY
    row = staff.row("1")
    assert ("15" in row["override"], "12" in row["override"], row["extension"]) == (True, True, "2")
    staff.decide("1", override="12")
    assert [staff.grade({}, NO_LOGINS)["1"] for _ in range(2)] == [12, 12]


@pytest.mark.parametrize(
    ("answer", "upload"), [("yes", {"3": 13, "4": 14}), ("", {"1": 5, "3": 13, "4": 14})]
)
def test_setting_a_stray_file_aside_does_not_excuse_its_owner_unasked(staff, answer, upload):
    staff.email("stray.py", "5", ROSTER)
    staff.decide("stray", excused="yes")
    staff.grade(CLASS, ROSTER)
    assert not staff.result.needing_attention
    staff.map("stray,1")
    staff.grade(CLASS, ROSTER)
    assert (staff.row("1")["excused"], len(staff.result.needing_attention)) == ("[check] yes", 1)
    staff.decide("1", excused=answer)
    staff.grade(CLASS, ROSTER)
    assert (uploaded(staff.out), staff.result.needing_attention) == (upload, [])


@pytest.mark.parametrize("cells", [{"excused": "yes"}, {"override": "17"}])
def test_a_decision_is_not_left_on_a_name_that_the_roster_lacks(staff, cells):
    staff.grade({"Ann Lee.py": "5", "bob.py": "9"})
    staff.decide("Ann Lee", **cells)
    staff.grade({"Ann Lee.py": "5", "bob.py": "9"}, ROSTER, missing_zero=True)
    assert (uploaded(staff.out), "mapping-proposed.csv" in staff.notes) == ({"2": 9}, True)
    staff.map("Ann Lee,1")
    staff.grade({}, ROSTER, missing_zero=True)
    assert not staff.result.needing_attention
    assert uploaded(staff.out).get("1") == (17 if "override" in cells else None)


@pytest.mark.parametrize("cells", [{"excused": "yes"}, {"override": "17"}])
def test_a_name_that_only_an_earlier_download_had_is_pointed_out(staff, cells):
    staff.grade({"Ann Lee.py": "5", "bob.py": "9"})
    staff.decide("Ann Lee", **cells)
    staff.grade({"Ann Lee.py": "5", "bob.py": "9"})
    staff.grade(CLASS, ROSTER, missing_zero=True)
    assert "so left out of the upload: Ann Lee." in staff.notes
    assert uploaded(staff.out) == {"2": 9, "3": 13, "4": 14}
    staff.map("Ann Lee,1")
    staff.grade(CLASS, ROSTER, missing_zero=True)
    assert uploaded(staff.out).get("1") == (17 if "override" in cells else None)


@pytest.mark.parametrize("roster_first", [False, True])
def test_a_section_with_no_roster_keeps_its_marks(staff, roster_first):
    runs = [({"eve.py": "5", "fay.py": "9"}, None), (CLASS, ROSTER)]
    for files, roster in reversed(runs) if roster_first else runs:
        marks = staff.grade(files, roster, missing_zero=True)
    assert marks == NOBODY | {"3": 13, "4": 14, "eve": 5, "fay": 9}
    assert not staff.result.needing_attention
    assert "left out of the upload: eve, fay." in staff.notes
    staff.decide("eve", excused="yes")
    staff.decide("fay", excused="yes")
    assert staff.grade(CLASS, ROSTER, missing_zero=True)["1"] == 0
    assert "left out of the upload" not in staff.notes


@pytest.mark.parametrize(("name", "later"), [("answers.csv", None), ("answers-al.csv", 11)])
def test_written_marks_that_are_copied_to_a_new_folder_count(tmp_path, marked, name, later):
    materials = replace(MATERIALS, assignment=WRITTEN.assignment)
    old, new = Staff(tmp_path / "old", materials), Staff(tmp_path / "new", materials)
    first, second = {"ann.py": "5 Because."}, {"bob.py": "9 Unsure."}
    old.grade(first | second)
    new.out.mkdir(parents=True)
    write_rows(new.out / name, [row | {"mark": "2"} for row in read_rows(old.out / "answers.csv")])
    assert new.grade(first) == {"ann": 7}
    assert f"{name} marks answers that nobody here has given (1)." in new.notes
    assert new.grade(second) == {"ann": 7, "bob": later}


@pytest.mark.parametrize("mark", ["two", "30", "[check] 1 or 2"])
def test_a_bad_mark_for_an_answer_not_yet_found_changes_nothing(tmp_path, marked, mark):
    materials = replace(MATERIALS, assignment=WRITTEN.assignment)
    old, new = Staff(tmp_path / "old", materials), Staff(tmp_path / "new", materials)
    old.grade({"ann.py": "5 Because."})
    old.decide("ann", notes="Seen")
    old.grade({"ann.py": "5 Because."})
    new.grade({"bob.py": "9 Unsure."}, ROSTER)
    rows = [row | {"mark": mark} for row in read_rows(old.out / "answers.csv")]
    write_rows(new.out / "answers-al.csv", rows)
    with pytest.raises(KitError, match="Nothing was changed"):
        new.grade({"ann.py": "5 Because."}, ROSTER)
    assert (new.out / "upload").exists()
    (new.out / "answers-al.csv").unlink()
    new.grade({"bob.py": "9 Unsure."}, ROSTER)
    assert not new.row("1")["attempts"]


def test_a_mark_that_gives_way_when_two_ids_become_one_student_is_listed(staff):
    staff.grade({"ann.py": "7", "bob.py": "9"})
    staff.grade({"1.py": "2", "2.py": "9 again"})
    staff.decide("1", override="2")
    staff.grade({"1.py": "2", "2.py": "9 again"})
    assert staff.grade({"1.py": "2", "2.py": "9 again"}, ROSTER)["1"] == 2
    listed = {c.now.student: (c.before.score, c.now.score) for c in staff.result.changes}
    assert listed["1"] == (7, 2)


def test_a_mark_waits_while_an_unmatched_login_has_decisions_that_may_be_theirs(staff):
    staff.grade({"ann.py": "5", "bob.py": "9"})
    staff.decide("ann", override="17")
    files = {"ann_1_assignsubmission_file/s.py": "5", "bob_2_assignsubmission_file/s.py": "9"}
    roster = worksheet((1, "ann", "", 9), (2, "bob", "", 9))
    assert staff.grade(files, roster) == {"1": None, "2": 9, "ann": 17, "bob": 9}
    staff.map("ann,1", "bob,2")
    assert staff.grade(files, roster) == {"1": 17, "2": 9}


def test_a_file_stays_set_aside_while_rosters_come_and_go(staff):
    files = {"notes.py": "5", "bob.py": "9"}
    staff.grade(files)
    staff.decide("notes", excused="yes")
    staff.grade(files, ROSTER)
    assert staff.row("notes")["excused"] == "[check] yes"
    staff.decide("notes", excused="yes")
    for number, roster in enumerate([ROSTER, None, None, ROSTER]):
        staff.decide("2", notes=f"Edit {number}")
        assert staff.grade(files, roster, missing_zero=True)["1"] == 0
        assert not staff.result.needing_attention


def test_another_assignments_worksheet_does_not_swap_decisions(staff):
    files = {"ann@example.com.py": "5", "bob@example.com.py": "10"}
    staff.grade(files, worksheet((1, "ann", "", 9), (2, "bob", "", 9)))
    staff.decide("1", override="17")
    right = worksheet((2, "ann", "", 9), (1, "bob", "", 9))
    assert [staff.grade(files, right) for _ in range(2)] == [{"1": 10, "2": 17}] * 2


def test_a_groups_number_is_not_taken_for_a_participants(staff):
    files = {"Team_1_assignsubmission_file/sums.py": "5"}
    staff.grade(files)
    staff.decide("1", override="17")
    roster = worksheet((1, "ann", "Other", 9), (2, "bob", "Team", 9), (3, "cy", "Team", 9))
    assert [staff.grade(files, roster) for _ in range(2)] == [{"1": None, "2": 17, "3": 17}] * 2


def test_a_group_graded_without_the_worksheet_reaches_no_participant(staff):
    staff.grade({"A_1_assignsubmission_file/sums.py": "20"})
    roster = worksheet((1, "ann", "C", 9), (7, "bob", "B", 9))
    staff.grade({"B_2_assignsubmission_file/sums.py": "7"}, roster)
    assert [row["Identifier"] for row in read_rows(staff.out / "upload/grades.csv")] == [
        "Participant 7"
    ]
    assert "graded without the worksheet" in " ".join(staff.result.upload_steps)


def test_groups_of_one_name_are_settled_by_rows_and_get_their_times(staff):
    files = {"A_1_assignsubmission_file/sums.py": "5", "A_2_assignsubmission_file/sums.py": "9"}
    roster = worksheet((1, "ann", "A", 8), (2, "bob", "A", 9), (3, "cy", "A", 9))
    assert set(staff.grade(files, roster).values()) == {None}
    staff.map("A_1,1", "A_2,2", "A_2,3")
    assert staff.grade({}, roster) == {"1": 5, "2": 9, "3": 9}
    assert [s.submitted_at.hour for s in staff.result.standings] == [8, 9, 9]


def test_an_anonymous_download_and_the_named_one_are_the_same_work(staff):
    staff.grade({"anon_x7_901_sums.py": "5", "anon_y8_902_sums.py": "9"})
    staff.decide("anon_x7", adjust="2")
    marks = staff.grade({"doeal_1_901_sums.py": "5", "doeal_2_902_sums.py": "9"}, ROSTER)
    assert marks == NOBODY | {"1": 7, "2": 9}


def test_a_new_student_is_matched_as_soon_as_any_roster_has_them(staff):
    files = {"doeal_1_901_sums.py": "5", "doeal_4_904_sums.py": "9"}
    assert staff.grade(files, canvas_roster("1")) == {"1": 5, "4": None}
    assert staff.email("2.py", "7", ROSTER) == NOBODY | {"1": 5, "2": 7, "4": 9}
    assert staff.grade(files, canvas_roster("4")) == NOBODY | {"1": 5, "2": 7, "4": 9}


@pytest.mark.parametrize("file", ["sums", "sums.py"])
def test_a_row_means_the_file_that_it_was_written_for(staff, file):
    staff.map(f"{file},1")
    staff.email("sums.py", "20", ROSTER)
    for _ in range(2):
        *known, (stray, mark) = staff.email("sums.py", "5", ROSTER).items()
        assert (dict(known), mark) == (NOBODY | {"1": 20}, None)
    proposal = read_rows(staff.out / "mapping-proposed.csv")
    assert [row["file"] for row in proposal] == [file, stray]
    staff.map(f"{file},1", f"{stray},2")
    assert staff.grade(CLASS, ROSTER) == {"1": 20, "2": 5, "3": 13, "4": 14}
    assert "mapping" not in staff.notes


def test_a_new_row_means_the_file_that_was_waiting_for_it(staff):
    staff.email("sums.py", "20", ROSTER)
    staff.map("sums,1")
    assert staff.email("sums.py", "5", ROSTER)["1"] == 20
    staff.map("sums,1", "sums,2")
    assert staff.grade({}, ROSTER) == NOBODY | {"1": 20, "2": 5}


def test_a_stray_file_that_was_set_aside_does_not_hide_the_next_of_its_name(staff):
    staff.email("sums.py", "20", ROSTER)
    staff.decide("sums", excused="yes")
    *_, stray = staff.email("sums.py", "5", ROSTER)
    assert [s.student for s in staff.result.needing_attention] == [stray]
    staff.map("sums,2")
    assert staff.grade({}, ROSTER) == NOBODY | {"2": 5, "sums": None}


@pytest.mark.parametrize("file", ["sums", "sums.py"])
def test_a_corrected_row_applies_at_once_whichever_download_is_given(staff, file):
    staff.map(f"{file},1")
    staff.email("sums.py", "18", ROSTER)
    staff.decide("1", adjust="1", extension="2")
    for rows, expected in [
        (["2"], {"2": 18}),
        (["2", "1"], {"1": 19, "2": 18}),
        (["bob"], {"2": 18}),
    ]:
        staff.map(*(f"{file},{student}" for student in rows))
        staff.grade(CLASS, ROSTER)
        assert uploaded(staff.out) == expected | {"3": 13, "4": 14}
        assert (staff.row("1")["extension"], staff.row("2")["extension"]) == ("2", "")
    (staff.out / "mapping.csv").unlink()
    assert staff.grade(CLASS, ROSTER) == NOBODY | {"3": 13, "4": 14, "sums": None}


def test_a_corrected_row_is_not_taken_for_one_about_newer_work_of_that_name(staff):
    staff.map("sums,1", "team,3")
    staff.email("sums.py", "18", ROSTER)
    staff.email("sums.py", "5", ROSTER)
    staff.grade({"team/sums.py": "9", "x.txt": ""}, ROSTER)
    staff.map("sums,2", "team,4")
    marks = staff.grade({"team/sums.py": "11", "x.txt": ""}, ROSTER)
    assert [marks[student] for student in "1234"] == [None, 18, None, 9]
    assert len(staff.result.needing_attention) == 2


def test_a_row_that_is_retyped_for_the_next_email_leaves_the_first_with_its_owner(staff):
    for student, text in [("1", "20"), ("2", "5"), ("1", "7")]:
        staff.map(f"sums,{student}")
        staff.email("sums.py", text, ROSTER)
    name = staff.notes.partition("add a row for ")[2].partition(".")[0]
    assert staff.grade({}, ROSTER) == NOBODY | {"1": 7, "2": 5}
    staff.map("sums,1", f"{name},3")
    assert staff.grade({}, ROSTER) == NOBODY | {"1": 7, "3": 5}


def test_a_row_that_is_rewritten_to_fit_the_roster_keeps_its_decisions(staff):
    staff.map("sums,alee")
    staff.email("sums.py", "5")
    staff.decide("alee", override="17")
    staff.email("sums.py", "5", ROSTER)
    assert "'alee' is not on the roster" in staff.standings["sums"].reason
    staff.map("sums,1")
    assert staff.email("sums.py", "5", ROSTER) == NOBODY | {"1": 17}


def test_rows_that_cannot_be_used_are_named(staff):
    files = {"a/sums.py": "5", "b/sums.py": "9"}
    staff.map("sums.py,1")
    with pytest.raises(KitError, match=r"row 2: sums\.py fits a, b"):
        staff.grade(files, ROSTER)
    staff.map("typo,1", "a/sums.py,77", "b,77", "b,2")
    assert staff.grade(files, ROSTER) == NOBODY | {"2": 9, "a": None}
    assert "row 3: the student '77' is not on the roster" in staff.standings["a"].reason
    assert "row 4: the student '77'" in staff.notes
    assert "no download has held: typo." in staff.notes
    with pytest.raises(KitError, match="headings with `file` and `student`"):
        staff.grade(files, ROSTER, mapping=staff.save("other.csv", "who,what\n"))


def test_undo_goes_by_the_mapping_that_was_used_last(staff):
    files = {"a.py": "5", "b.py": "9"}
    staff.map("a,2", "b,1")
    staff.grade(files, ROSTER)
    mapping = staff.save("right.csv", "file,student\na,1\nb,2")
    staff.grade(files, ROSTER, mapping=mapping)
    staff.grade(CLASS, ROSTER, mapping=mapping)
    assert staff.undo(roster=ROSTER) == NOBODY | {"1": 5, "2": 9}


def test_each_download_may_have_a_mapping_file_of_its_own(staff):
    staff.grade(
        {"a.py": "5", "3.py": "1"}, ROSTER, mapping=staff.save("m.csv", "file,student\na,1")
    )
    staff.grade(
        {"b.py": "9", "4.py": "2"}, ROSTER, mapping=staff.save("m.csv", "file,student\nb,2")
    )
    assert staff.grade({}, ROSTER) == {"1": 5, "2": 9, "3": 1, "4": 2}


def test_no_zero_is_given_to_a_possible_member_of_a_group(staff):
    team = {"team_1_901_sums.py": "20"}
    for roster in (ROSTER, None):
        assert staff.grade(team, roster, missing_zero=True) == NOBODY | {"1": 20}
        assert "because the work of 1 may be a group's" in staff.notes
    staff.map("team_1,1", "team_1,2")
    staff.grade({"team_1_905_sums.py": "18"}, ROSTER, missing_zero=True)
    assert uploaded(staff.out) == {"1": 18, "2": 18, "3": 0, "4": 0}


def test_a_name_with_two_readings_is_settled_by_rows_or_by_a_roster(staff):
    name = "team_2_1_990017_sums.py"
    assert staff.grade({name: "5"}, ROSTER) == NOBODY | {name: None}
    staff.map(f"{name},1", f"{name},cy")
    assert staff.grade({}, ROSTER) == NOBODY | {"1": 5, "3": 5}
    without_2 = canvas_roster("1", "3", "4")
    assert staff.grade({name: "5"}, without_2) == {"1": 5, "3": 5, "4": None}
    staff.map()
    assert staff.grade({name: "5"}, without_2) == {"1": 5, "3": None, "4": None}


def test_feedback_never_goes_to_the_id_that_a_row_overruled(staff):
    staff.map("1,2")
    staff.grade({"doeal_1_901_sums.py": "5"}, ROSTER)
    assert uploaded(staff.out) == {"2": 5}
    assert not (staff.out / "upload/feedback.zip").exists()


def brightspace(work):
    name = "{1}-7 - {2} - Mar {0}, 2027 105 PM/sums.py".format
    return {name(*key): text for key, text in work.items()}


def test_brightspace_from_no_roster_to_a_corrected_mapping(staff):
    roster = (
        "Username,Last Name,First Name,Sums Points Grade <Numeric MaxPoints:20>,"
        "End-of-Line Indicator\n#ann,Lee,Ann,,#\n#bob,Ray,Bob,,#\n"
    )
    first = brightspace({(1, 11, "Ann Lee"): "10", (1, 12, "Bob Ray"): "15"})
    assert staff.grade(first) == {"11": 10, "12": 15}
    staff.decide("12", override="16")
    assert staff.grade(first, roster) == {"11": None, "12": 16, "ann": None, "bob": None}
    proposal = read_rows(staff.out / "mapping-proposed.csv")
    assert [(row["file"], row["student"]) for row in proposal] == [("11", "ann"), ("12", "bob")]
    staff.map("11,bob", "12,ann")
    assert staff.grade(brightspace({(2, 11, "Ann Lee"): "8"}), roster) == {"ann": 16, "bob": 8}
    write_rows(staff.out / "mapping.csv", proposal)
    assert staff.grade(first, roster) == {"ann": 8, "bob": 16}
    assert staff.undo() == {"ann": 10, "bob": 16}
    assert not (staff.out / "mapping-proposed.csv").exists()


def test_the_rows_for_a_canvas_group_hold_whichever_member_hands_in(staff):
    roster = canvas_roster("1", "2", "3", "4")
    staff.grade({"teama_1_900_sums.py": "20"}, roster)
    staff.map("teama_1,1", "teama_1,2")
    later = {"teama_2_950_sums.py": "12", "teama_3_960_sums.py": "7"}
    assert staff.grade(later, roster) == {"1": 12, "2": 12, "3": 7, "4": None}
    assert staff.grade({"teamb_2_970_sums.py": "3"}, roster) == {"1": 12, "2": 3, "3": 7, "4": None}
