"""Serve the Model Context Protocol over stdin and stdout, so that an agent can run code."""

import argparse
import asyncio

import stockade
from stockade.cli.setup import add_url_flag, command_settings
from stockade.mcp.stdio import serve
from stockade.settings import load_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_url_flag(parser)


def main(options: argparse.Namespace) -> int:
    settings = load_settings() if options.url else command_settings()
    runner = stockade.AsyncClient(options.url) if options.url else stockade.AsyncSandbox(settings)
    asyncio.run(serve(runner, settings.session_idle_s))
    return 0
