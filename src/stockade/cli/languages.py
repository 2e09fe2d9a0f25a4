"""List the languages, and say which can run here."""

import argparse

import msgspec

from stockade.cli.setup import add_url_flag, open_runner


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_url_flag(parser)


def main(options: argparse.Namespace) -> int:
    with open_runner(options.url, waiting_jails=0) as box:
        languages = box.languages()
    if options.json:
        print(msgspec.json.encode(languages).decode())
        return 0
    print(f"{'LANGUAGE':<12}{'VERSION':<10}{'EXTENSIONS':<21}ALIASES")
    for info in languages:
        print(
            f"{info.name:<12}{info.version or '-':<10}{' '.join(info.extensions):<21}{' '.join(info.aliases)}".rstrip()
        )
        if info.problem:
            print(f"  {info.problem}")
    return 0
