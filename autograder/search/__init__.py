"""Finds the line at fault, by trying small edits of the student's own code until it passes.

`slips` is the search. The edits come from `rewrites`, `expressions`, `statements` and, for a
syntax error, `tokens`, and `ranking` orders them. `trials` tries them on the checks in a sandbox,
where `patching` loads each one and counts its steps. At home that is a `subprocess_sandbox`.
"""
