"""The command line. Each command is a module with `add_arguments` and `main`, loaded only when it is asked for."""

import argparse
import gc
import importlib
import os
import sys

import stockade

FAILED = 125  # as Docker and timeout(1) do, so that our failure is told from a program's
COMMANDS = {
    "run": "run a program in a jail",
    "judge": "judge solutions on a problem's cases",
    "eval": "grade a model's samples on a data set, and print pass@k",
    "serve": "start the HTTP service",
    "worker": "take runs from Redis, for the service",
    "mcp": "let an agent run code, over the Model Context Protocol",
    "keys": "create, list and revoke the service's keys",
    "audit": "list, export, verify and archive the service's audit trail",
    "languages": "list the languages, and say which can run here",
    "packages": "install the packages that programs may import",
    "image": "build an image of the toolchains, or check one",
    "doctor": "prove each layer of the jail, and say what this host lacks",
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="stockade",
        usage="stockade [--version] COMMAND ...",
        description=stockade.__doc__,
        epilog="commands:\n" + "\n".join(f"  {name:<11}{text}" for name, text in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"stockade {stockade.__version__}")
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="see: stockade COMMAND --help")
    if len(sys.argv) == 1:
        parser.print_help()
        sys.exit(2)
    sys.exit(_run_command(parser.parse_args(sys.argv[1:2]).command, sys.argv[2:]))


def _run_command(name: str, words: list[str]) -> int:
    gc.disable()  # imports make many objects and no garbage
    from stockade.model.errors import StockadeError

    command = importlib.import_module(f"stockade.cli.{name}")
    gc.freeze()
    gc.enable()
    parser = argparse.ArgumentParser(prog=f"stockade {name}", description=command.__doc__, allow_abbrev=False)
    command.add_arguments(parser)
    # What follows `--` is the program's, for a command that has `args`.
    split = words.index("--") if "--" in words and parser.get_default("args") is not None else len(words)
    options = parser.parse_args(words[:split])
    if split < len(words):
        options.args = [*options.args, *words[split + 1 :]]
    if not sys.stdout:
        print("stockade: standard output is closed. To discard it, send it to /dev/null", file=sys.stderr)
        return FAILED
    try:
        code: int = command.main(options)
        sys.stdout.flush()
    except StockadeError as error:
        print(f"stockade: {error}", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or the interpreter's last flush fails too
        return 141
    gc.freeze()  # or the interpreter's exit looks through everything again
    return code
