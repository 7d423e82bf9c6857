"""Stores what was imported and what staff decided, and works out each student's mark from that.

Read `records` for the types, `owners` for whose each file is, `attempts` for their order, and
`standings` for the mark. `store` holds it all, and `sheets` is how staff enter decisions.

An *import* is a download or roster that a run stored. Its *position* counts all imports from 0,
undone ones too. A *fingerprint* is the start of the digest of an attempt's files. A *decision* is
one cell that staff filled in or emptied. A *scale* says what points are out of, such as `/20`.
"""
