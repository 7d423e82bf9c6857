"""Explains a failed check as a teaching assistant would.

`differences` says how a wrong result differs, and `syntax` words a syntax error. For the rest,
`explainer` has the sandbox make the failed call again, starting in `replay`. There `watcher`
follows it line by line, keeps a `frame` for each function, and looks for Python's `traps`. After a
crash, `errors` puts the error into words, and `blame` traces it back to a line.
"""
