"""The agent, which is PID 1 of each container. It runs on the image's Python and needs only the standard library."""
