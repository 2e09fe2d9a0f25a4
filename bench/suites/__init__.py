"""Each module here is a suite, found by its name.

Its docstring says what it measures, and its `run(quick: bool)` yields `Table`s. One that sets `ON_REQUEST = True` runs
only when it is named.
"""
