"""A call in a session that is open already."""

import tempfile
from functools import partial
from typing import Any

import psutil

import stockade
from bench.http_load import message
from bench.lending import Lender
from bench.ways import HTTP, LIBRARY
from bench.ways.rig import Rig
from bench.work import Way, Work


def sessions(rig: Rig, language: str) -> dict[str, Way]:
    def in_library(session: stockade.Session, work: Work) -> str:
        return session.execute(work.code).stdout

    def over_http(session_id: str, work: Work) -> str:
        return rig.caller.ask(message(f"/api/v1/sessions/{session_id}/execute", {"code": work.code}))["stdout"]

    local = Lender(lambda: rig.enter_context(rig.box.session(language)))
    remote = Lender(lambda: rig.caller.ask(message("/api/v1/sessions", {"language": language}))["id"])
    return {
        LIBRARY: rig.by_library(lambda work: partial(local.use, in_library, work)),
        HTTP: rig.by_server(lambda work: partial(remote.use, over_http, work)),
    }


def jupyter(rig: Rig) -> Way:
    """A local kernel with no sandbox, over Unix sockets and with no history, which is its quickest."""
    from jupyter_client.manager import KernelManager

    def start() -> tuple[Any, psutil.Process]:
        folder = tempfile.mkdtemp(dir=rig.folder)
        manager = KernelManager(transport="ipc", ip=f"{folder}/kernel", connection_file=f"{folder}/kernel.json")
        manager.start_kernel(extra_arguments=[f"--ipython-dir={folder}"])
        rig.callback(manager.shutdown_kernel, now=True)
        client = manager.client()
        client.start_channels()
        rig.callback(client.stop_channels)
        client.wait_for_ready(60)
        return client, psutil.Process(manager.provisioner.pid)

    def execute(kernel: tuple[Any, psutil.Process], work: Work) -> str:
        said: list[dict[str, Any]] = []
        kernel[0].execute_interactive(
            work.code, store_history=False, allow_stdin=False, output_hook=said.append, timeout=60
        )
        return "".join(each["content"]["text"] for each in said if each["msg_type"] == "stream")

    kernels = Lender(start)
    return Way(lambda work: partial(kernels.use, execute, work), lambda: [process for _, process in kernels.made])
