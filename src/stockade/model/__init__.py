"""What goes into a run and what comes out. Imports nothing else of ours."""
