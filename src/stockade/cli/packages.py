"""Install the packages that programs may import. Nothing is ever fetched during a run."""

import argparse

from stockade.languages.packages import manage
from stockade.settings import load_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    for action in ("add", "remove", "list"):
        command = actions.add_parser(action)
        command.add_argument("language", help="python or javascript")
        if action != "list":
            command.add_argument("names", nargs="+", metavar="PACKAGE")
    parser.set_defaults(names=[])


def main(options: argparse.Namespace) -> int:
    manage(options.action, options.language, options.names, load_settings())
    return 0
