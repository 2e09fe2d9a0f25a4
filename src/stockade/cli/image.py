"""Build a root file system and its OCI image, or check that an image is fit to run programs in."""

import argparse
import asyncio
import os

from msgspec.structs import replace

from stockade.cli.doctor import report
from stockade.cli.setup import command_settings
from stockade.images.definition import SHIPPED_LOCK, definitions, read_lock
from stockade.model.errors import InvalidRequest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    build = actions.add_parser("build", help="make a folder for ROOTFS_DIR and an OCI image")
    build.add_argument("name", type=str.lower, choices=list(definitions()))
    build.add_argument("-o", "--output", metavar="FOLDER", help="by default stockade-NAME")
    build.add_argument("--load", action="store_true", help="also load the image into Docker")
    inputs = build.add_mutually_exclusive_group()
    inputs.add_argument("--with", dest="more", metavar="PACKAGE", action="append", default=[], help="a Debian package")
    inputs.add_argument("--lock", metavar="FILE", help="build from exactly the packages in this lock.json")
    versions = build.add_mutually_exclusive_group()
    versions.add_argument("--locked", action="store_true", help="fail if a pinned version cannot be had")
    versions.add_argument("--latest", action="store_true", help="take Debian's newest versions, not the pinned ones")
    build.add_argument("--source", metavar="LINE", action="append", help="an apt source in place of Debian's own")
    check = actions.add_parser("check", help="run the self-tests and the containment suite in an image")
    check.add_argument("image", help="an image that Docker has, or a folder for ROOTFS_DIR")
    check.add_argument("-l", "--language", action="append", default=[], help="test only this one; may be repeated")
    check.add_argument("--json", action="store_true", help="print JSON")


def main(options: argparse.Namespace) -> int:
    return _build(options) if options.action == "build" else _check(options)


def _build(options: argparse.Namespace) -> int:
    from stockade.images.build import build, listed

    definition, folder = definitions()[options.name], options.output or f"stockade-{options.name}"
    lock = read_lock(options.lock) if options.lock else None
    if lock and (lacking := set(definition.packages) - set(lock.asked)):
        raise InvalidRequest(f"{options.lock} is not a lock of the image {options.name}: it lacks {min(lacking)}")
    if lock and options.latest:
        raise InvalidRequest("--latest cannot be used with --lock")
    pins = [] if options.latest else (lock or read_lock(SHIPPED_LOCK)).packages
    inputs, packages = lock or definition, lock.asked if lock else definition.packages + options.more
    definition = replace(
        definition,
        suite=inputs.suite,
        sources=options.source or inputs.sources,
        packages=packages,
        most_bytes=definition.most_bytes if packages == definition.packages else None,
    )
    print(f"Building {options.name} into {folder}. This takes some minutes.", flush=True)
    built = build(definition, folder, pins, strict=bool(lock or options.locked))
    if pins and built.unpinned:
        print(f"Not pinned, or no longer offered in the pinned version, and so the newest: {listed(built.unpinned)}.")
    print(f"{built.tag} is {built.size_bytes / 1e6:.0f} MB.\nROOTFS_DIR={os.path.abspath(folder)}/rootfs")
    print(f"STOCKADE_IMAGE={built.id}", flush=True)
    if options.load:
        from stockade.backends.docker.daemon import load_image

        asyncio.run(load_image(f"{folder}/image.tar"))
    return 0


def _check(options: argparse.Namespace) -> int:
    from stockade.doctor.image import examine_image

    settings = command_settings(waiting_jails=0)
    if os.path.isdir(options.image):
        settings = replace(
            settings, backend="native", rootfs_dir=os.path.abspath(options.image), image=None, runtime=None
        )
    else:
        settings = replace(settings, backend="docker", rootfs_dir=None, image=options.image)
    return report(examine_image(settings, options.language), options.json, "The image is fit for use.", [])
