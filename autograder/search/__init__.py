"""Finds a slip that nobody foresaw, by trying small edits of the student's own code.

`slips` is the search. The edits come from `expressions`, `additions`, `blocks`, `moves` and, for a
syntax error, `tokens`, and `ranking` orders them. `trials` tries them on the checks, in a sandbox,
where `patching` loads each one and counts its steps. At home, `apart` is that sandbox.
"""
