"""Which of the shared tests run in a container. The suite's cases say for themselves where they cannot be asked."""

import re

from stockade.images.definition import definitions

_KINDS = {"runc": "container", "runsc": "gvisor"}
_NATIVE_ONLY = {"test_native.py", "test_packages.py", "test_python_that_gets_past_the_parser_still_cannot_exec"}

# Without --thorough: the suite in these languages, and these of the other tests. test_images.py adds Bash under runc.
_QUICK_PATHS = {"runc": {"python-warm", "c-cold"}, "runsc": {"python-warm"}}
_QUICK_LANGUAGE_TESTS = """
    test_each_language_passes_its_self_test test_files_args_and_env_go_in_and_files_come_out
    test_files_that_cannot_be_placed_are_refused test_links_and_special_files_never_come_out
    test_count_and_size_are_limited_and_the_cut_is_flagged test_files_come_out_of_a_run_that_timed_out
"""
_QUICK_UNDER_RUNC_ONLY = """
    test_64_mb_passes_through_stdin_and_files test_the_precompiled_header_is_used_and_cannot_be_changed
    test_images.py test_backend.py
"""


def applies(item, options):
    names, words = {item.originalname, item.path.name}, set(re.split(r"[-\[\]]", item.name)[1:])
    folder, images = item.path.parent.name, definitions()
    absent = {"wasm", "unjailed", "no_exec", *images["full"].languages} - {*images[options.image].languages}
    if folder != "docker" and (names & _NATIVE_ONLY or words & absent):
        return False
    if folder == "containment":
        case, language, path = map(item.callspec.params.get, ("case", "language", "path"))
        is_wanted = options.thorough or f"{language}-{path}" in _QUICK_PATHS[options.runtime]
        return is_wanted and not case.excuse(_KINDS[options.runtime])
    if options.thorough:
        return True
    if names & {*_QUICK_UNDER_RUNC_ONLY.split()}:
        return options.runtime == "runc"
    return folder == "docker" or (item.originalname in _QUICK_LANGUAGE_TESTS.split() and "strict" not in words)
