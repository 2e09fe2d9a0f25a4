"""The process that hosts the engine for one `Sandbox`.

It is apart from the caller so that watchdogs and pipes are served on time whatever the caller does, and so that it can
live in a delegated cgroup while the caller stays where it is.
"""
