"""Each module here is a suite, found by its name.

Its docstring says what it measures, and its `run(quick: bool)` yields `Table`s.
"""

# The others run only when they are named.
USUAL = ("matrix", "startup", "load", "ceiling", "compute", "scaling", "memory")
