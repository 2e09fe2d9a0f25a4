"""The Python interface: thin clients of a supervisor."""
