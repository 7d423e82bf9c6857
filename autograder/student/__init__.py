"""What runs on the student's machine. Every release holds a copy of this package.

It may import only the standard library, NumPy and pytest (matplotlib only to plot), and it has to
work on Windows: no fork and no signals.
"""
