"""The ways to get a piece of work done: Stockade's, and those that it is compared with."""

PLAIN, BUBBLEWRAP, SANDLOCK, DOCKER_RUN = "plain", "bubblewrap", "sandlock", "`docker run`"
LIBRARY, HTTP, CLI = "library", "HTTP", "CLI"
