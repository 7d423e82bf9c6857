"""Loads and calls a student's code and judges the checks, in the same way at home and when graded.

Start with `judging`. That module, `proxy` and `load_plan` run with the checks, while `runtime` and
`loader` run with the student's code. The two sides exchange `messages`. Every release holds this
package, so it may import only the standard library, NumPy and pytest, and has to work on Windows.
"""

# These environment variables keep NumPy to one thread, for safe forks and repeatable CPU times.
ONE_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
