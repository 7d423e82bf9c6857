"""Lets a check use the student's module as though it had imported it, and pass it anything.

A bridge has two ends, which last for one check. Values cross as copies (`copies`, `crossing`).
Any other object stays where it is, and the far end gets a mirror of it (`mirrors`), which sends
each use of it back as a request. Both ends work alike, but the check's end believes nothing: it
limits what a mirror may say about an expected value (`comparisons`), and what student code may do
with an object of the check's (`lending`).

| Module | Job |
| --- | --- |
| `imports`, `deferred` | Make `import NAME` work before there is a student. |
| `check_end`, `sandbox_end` | The two ends. `mirroring` and `crossing` hold what they share. |
| `ambient`, `files` | Carry a check's patches, seeds, output and files along with each request. |
| `transcriber` | Records the requests, for the report. |
| `tables` | Copies pandas values. |
"""
