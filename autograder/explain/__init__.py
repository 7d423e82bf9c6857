"""Explains a failed check as a teaching assistant would, by making its call again and watching.

`asking` runs beside the checks. The rest runs beside the student's code, starting from `replay`:
`watching` traces the call, and `passes` tabulates its loops. After a crash, a `scene` holds each
running function's values, `causes` puts the error into words, and `blame` picks the line.
"""
