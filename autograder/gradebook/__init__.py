"""Stores what was imported and what staff decided, and works out each student's mark from that.

Read `records` for the types, `owners` for whose each file is, `attempts` for their order, and
`standings` for the mark. `store` holds it all, and `sheets` is how staff enter decisions.

An import's *position* counts all imports from 0, undone ones too. A *fingerprint* is the start of
the digest of an attempt's files, and a variable called `files` usually holds one.
"""
