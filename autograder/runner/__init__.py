"""Loads and calls a student's code and judges the checks, in the same way at home and when graded.

The checks' side is `judging`, `proxy` and `load_plan`. The sandbox's side is `runtime` and
`loader`. They exchange the `messages`. Every release holds a copy of this package, so it may
import only the standard library, NumPy and pytest, and it has to work on Windows.
"""

# A process that forks must have one thread, and CPU time should not depend on the cores.
ONE_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
