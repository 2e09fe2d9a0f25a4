"""Which of the shared tests run in a container. docs/backends.md explains each difference."""

import re

from stockade.images.definition import definitions

# test_container.py has what holds in their place.
_NOT_IN_A_CONTAINER = """
    test_the_uid_on_the_host_is_not_root test_every_namespace_is_the_jails_own test_private_places_are_absent
    test_only_the_scratch_folders_can_be_written test_the_scratch_folders_share_the_disk_limit
    test_a_socket_in_a_folder_that_is_shown_is_out_of_reach test_a_home_folder_is_never_shown
    test_the_only_device_is_a_loopback_that_is_down test_the_init_cannot_be_signalled_inspected_or_limited
    test_packages.py

    test_a_connection_is_a_violation_and_the_listener_sees_nothing test_making_a_network_socket_is_a_violation
    test_each_forbidden_call_is_named test_a_forbidden_call_from_a_child_ends_a_run_in_any_language
    test_clone_with_a_namespace_flag_is_a_violation test_another_abi_is_a_violation
    test_dying_of_sigsys_by_choice_is_no_violation test_python_that_gets_past_the_parser_still_cannot_exec
"""
# These find a neighbour among the test's own child processes, where a container never is.
_NEEDS_A_CHILD = "neighbour"
_NOT_UNDER_GVISOR = """
    test_the_program_has_no_privileges test_the_interpreters_file_is_on_a_read_only_mount test_inodes_run_out
    test_a_harmless_probe_gets_an_error_and_no_verdict test_the_cpu_share_is_enforced
    test_an_earlier_payload_is_not_in_the_memory_that_a_jail_inherits
"""

# Without --thorough: the containment suite in these languages, and these of the languages' tests.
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
    folder, gvisor, images = item.path.parent.name, options.runtime == "runsc", definitions()
    absent = {"wasm", *images["full"].languages} - {*images[options.image].languages}
    differs = _NOT_IN_A_CONTAINER + (_NOT_UNDER_GVISOR if gvisor else "")
    if folder != "docker" and (
        names & {*differs.split()} or words & {*absent, "no_exec"} or _NEEDS_A_CHILD in item.fixturenames
    ):
        return False
    if options.thorough:
        return True
    if names & {*_QUICK_UNDER_RUNC_ONLY.split()}:
        return not gvisor
    if folder == "containment":
        path = re.search(r"\w+-(warm|cold)", item.name)
        return not path or path[0] in _QUICK_PATHS[options.runtime]
    return folder == "docker" or (item.originalname in _QUICK_LANGUAGE_TESTS.split() and "strict" not in words)
