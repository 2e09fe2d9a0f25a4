"""Which of the shared tests run in a container. The suite's cases say for themselves where they cannot be asked."""

import re

from stockade.images.definition import definitions

_KINDS = {"runc": "container", "runsc": "gvisor"}
# The manual has each difference. test_sessions.py has what holds in place of the last three.
_NATIVE_ONLY = """
    test_native.py test_packages.py test_python_that_gets_past_the_parser_still_cannot_exec
    test_a_missing_tool_gives_its_install_command_and_is_found_once_it_is_there test_a_runtime_sees_the_runs_cores
    test_every_shipped_language_is_available_with_its_version test_the_stack_goes_as_deep_as_the_memory_allows[python]
    test_a_network_call_fails_and_is_recorded_and_the_state_stays
    test_a_network_call_that_a_signal_withdraws_keeps_the_state_too test_a_frozen_jail_dies_with_its_supervisor
"""
_NOT_UNDER_GVISOR = "test_closing_ends_a_running_call"  # it looks for a process of this host

# Without --thorough: the suite in these languages, and these of the other tests. test_images.py adds Bash under runc.
_QUICK_PATHS = {"runc": {"python-warm", "c-cold"}, "runsc": {"python-warm"}}
_QUICK_TESTS = """
    test_each_language_passes_its_self_test test_files_args_and_env_go_in_and_files_come_out
    test_files_that_cannot_be_placed_are_refused test_links_and_special_files_never_come_out
    test_count_and_size_are_limited_and_the_cut_is_flagged test_files_come_out_of_a_run_that_timed_out
    test_each_call_gets_all_of_its_own_output test_files_go_up_and_down test_no_link_is_followed
    test_an_upload_that_does_not_fit_loses_nothing test_a_call_returns_only_its_own_figures
    test_a_call_cannot_talk_its_way_out_of_a_timeout test_nothing_runs_between_calls
"""
_QUICK_UNDER_RUNC_ONLY = """
    test_64_mb_passes_through_stdin_and_files test_the_precompiled_header_is_used_and_cannot_be_changed
    test_images.py test_backend.py
"""


def applies(item, options):
    names, words = {item.name, item.originalname, item.path.name}, set(re.split(r"[-\[\]]", item.name)[1:])
    folder, images = item.path.parent.name, definitions()
    absent = {"wasm", "unjailed", "no_exec", *images["full"].languages} - {*images[options.image].languages}
    unfit = _NATIVE_ONLY + (_NOT_UNDER_GVISOR if options.runtime == "runsc" else "")
    if folder != "docker" and (names & {*unfit.split()} or words & absent or "packaged_box" in item.fixturenames):
        return False
    if folder == "containment":
        case, language, path = map(item.callspec.params.get, ("case", "language", "path"))
        is_wanted = options.thorough or f"{language}-{path}" in _QUICK_PATHS[options.runtime]
        return is_wanted and not case.excuse(_KINDS[options.runtime])
    if options.thorough:
        return True
    if names & {*_QUICK_UNDER_RUNC_ONLY.split()}:
        return options.runtime == "runc"
    return folder == "docker" or (item.originalname in _QUICK_TESTS.split() and "strict" not in words)
