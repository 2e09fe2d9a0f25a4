"""Removes what crashed supervisors have left. Their containers have stopped by themselves, with their agents."""

import contextlib
import json
from datetime import datetime, timedelta

from aiodocker import Docker

from stockade.backends.docker.container import LABEL
from stockade.backends.docker.daemon import FAULTS
from stockade.backends.docker.layers import REPOSITORY

# A living supervisor may still want to ask why its container has stopped, or be about to start one.
STOPPED_FOR = timedelta(seconds=10)
_UNSTARTED_FOR = timedelta(minutes=10)
_LAYERS_KEPT = timedelta(days=7)


async def sweep(docker: Docker) -> None:
    with contextlib.suppress(*FAULTS):  # the next sweep tries again
        now = datetime.fromisoformat((await docker.system.info())["SystemTime"])  # the daemon's clock may not be ours
        idle = json.dumps({"label": [LABEL], "status": ["created", "exited", "dead"]})
        for container in await docker.containers.list(all=True, filters=idle):
            with contextlib.suppress(*FAULTS):  # another supervisor has removed it
                found = await container.show()
                state = found["State"]
                never_ran = state["Status"] == "created"
                since, grace = (found["Created"], _UNSTARTED_FOR) if never_ran else (state["FinishedAt"], STOPPED_FOR)
                if not state["Running"] and now - datetime.fromisoformat(since) > grace:
                    await container.delete(force=True, v=True)
        for image in await docker.images.list(filters={"reference": [REPOSITORY]}):
            if now.timestamp() - image["Created"] > _LAYERS_KEPT.total_seconds():
                with contextlib.suppress(*FAULTS):  # Docker refuses while a container uses it
                    await docker.images.delete(image["Id"], noprune=True)
