"""Random terms in which rosters come and go, rows are corrected and downloads come in any order."""

import tempfile
from itertools import count
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, initialize, invariant, rule

from autograder.classrun import run
from tests.support.classrun import Staff, canvas_roster, stand_in_for_marking

IDS = {"ann": "1", "bob": "2", "cy": "3"}
people = st.sampled_from(list(IDS))
rosters = st.sampled_from([(), tuple(IDS), ("ann",), ("bob", "cy")])
"""No roster, the whole class's, or one section's."""


class Term(RuleBasedStateMachine):
    """The model knows each person's dated work and override, and nothing about ids or order."""

    downloads = Bundle("downloads")

    def __init__(self):
        super().__init__()
        self.patch, self.temporary = pytest.MonkeyPatch(), tempfile.TemporaryDirectory()
        stand_in_for_marking(self.patch)
        self.patch.setattr(run, "write_reports", lambda *arguments: None)
        self.patch.setattr(run.upload, "renew_upload", lambda *arguments: [])
        self.staff, self.clock = Staff(Path(self.temporary.name)), count(1)
        self.in_lms, self.overrides, self.enrolled = {}, {}, set()
        self.graded = {}
        """By folder name, each time and score that has been graded."""
        self.owner_of_stray = None

    def teardown(self):
        self.patch.undo()
        self.temporary.cleanup()

    def id_of(self, person):
        return IDS[person] if person in self.enrolled else person

    def grade(self, download, roster):
        files = {}
        for name, (minute, score) in download.items():
            files[f"submitted/{name}/sums/sums.py"] = f"{score} at {minute}"
            files[f"submitted/{name}/sums/timestamp.txt"] = f"2027-03-04 09:{minute:02}:00 UTC"
        listed = canvas_roster(*(f"{IDS[p]}:{p}" for p in roster)) if roster else None
        self.marks = self.staff.grade(files, listed)
        self.enrolled.update(roster)

    @initialize(target=downloads)
    def first_download(self):
        download = self.hand_in({**dict.fromkeys(IDS, 10), "stray": 3})
        self.grade_any_download(download, ())
        return download

    @rule(
        target=downloads,
        scores=st.dictionaries(st.sampled_from([*IDS, "stray"]), st.integers(0, 20), min_size=1),
    )
    def hand_in(self, scores):
        self.in_lms |= {name: (next(self.clock), score) for name, score in scores.items()}
        return dict(self.in_lms)

    @rule(download=downloads, roster=rosters)
    def grade_any_download(self, download, roster):
        self.grade(download, roster)
        for name, work in download.items():
            self.graded.setdefault(name, set()).add(work)

    @rule(owner=st.none() | people, by_login=st.booleans())
    def correct_the_mapping(self, owner, by_login):
        self.owner_of_stray = owner
        self.staff.map(*([f"stray,{owner if by_login else IDS[owner]}"] if owner else []))
        self.grade({}, tuple(IDS))

    @rule(person=people, mark=st.none() | st.integers(1, 20), download=downloads, roster=rosters)
    def override(self, person, mark, download, roster):
        self.staff.decide(self.id_of(person), override=str(mark or ""))
        self.overrides[person] = mark
        self.grade_any_download(download, roster)

    @rule(roster=rosters)
    def grade_a_wrong_download_and_undo_it(self, roster):
        enrolled = set(self.enrolled)
        self.grade({person: (next(self.clock), 0) for person in IDS}, roster)
        self.marks, self.enrolled = self.staff.undo(), enrolled

    @invariant()
    def each_person_has_their_override_or_the_mark_of_their_latest_work(self):
        for person in IDS:
            work = self.graded[person] | (
                self.graded["stray"] if self.owner_of_stray == person else set()
            )
            mark = self.marks[self.id_of(person)]
            if self.overrides.get(person):
                assert mark == self.overrides[person]
            elif mark is None:
                assert person not in self.enrolled
                assert "not on the roster" in self.staff.standings[person].reason
            else:
                assert mark == max(work)[1]
        assert set(self.marks) - {"stray"} == set(map(self.id_of, IDS))


TestTerm = Term.TestCase
TestTerm.settings = settings(max_examples=10, stateful_step_count=10, deadline=None)
