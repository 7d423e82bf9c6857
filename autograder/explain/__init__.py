"""Explains a failed check as a teaching assistant would.

`differences` says how a wrong result differs, and `syntax` words a syntax error. For the rest,
`explainer` has the sandbox make the failed call again, starting in `replay`. There `watcher`
follows it line by line and records its loops, and `trap_finder` looks for Python's `traps`. After
a crash, a `crash_frame` holds each running function's values, and the rules in `name_errors` and
`value_errors` put the error into words.
"""
