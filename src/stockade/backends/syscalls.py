"""The system calls that a jail may make, for x86-64 and AArch64. Anything that is not listed gets ENOSYS.

Left out on purpose: `clone3` (its flags are in memory, where a filter cannot look; the C library falls back to
`clone`), `io_uring` (its operations bypass the filter) and `inotify` (all the jails of an ordinary user would share its
quota).
"""

from typing import NamedTuple

ALLOWED = """
    read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek sendfile splice tee copy_file_range
    open openat openat2 creat close close_range dup dup2 dup3 pipe pipe2 fcntl ioctl flock memfd_create
    fsync fdatasync sync_file_range fadvise64 readahead fallocate truncate ftruncate
    stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 getdents getdents64
    getcwd chdir fchdir mkdir mkdirat rmdir mknod mknodat umask
    rename renameat renameat2 link linkat unlink unlinkat symlink symlinkat readlink readlinkat
    chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime utimes utimensat futimesat
    getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr

    brk mmap munmap mremap mprotect madvise msync mincore mlock mlock2 munlock mlockall munlockall membarrier
    get_mempolicy pkey_alloc pkey_free pkey_mprotect map_shadow_stack

    clone fork vfork execve execveat exit exit_group wait4 waitid arch_prctl prctl
    set_tid_address set_robust_list rseq futex futex_waitv
    getpid getppid gettid getpgid getpgrp getsid setpgid setsid
    getuid geteuid getresuid getgid getegid getresgid getgroups capget
    setuid setreuid setresuid setfsuid setgid setregid setresgid setfsgid setgroups
    getrlimit setrlimit prlimit64 getrusage times getpriority setpriority getcpu uname sysinfo getrandom
    sched_yield sched_getaffinity sched_setaffinity sched_getparam sched_getscheduler sched_getattr
    sched_get_priority_max sched_get_priority_min sched_rr_get_interval

    kill tkill tgkill pidfd_open pidfd_send_signal pause alarm sigaltstack signalfd signalfd4 restart_syscall
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait rt_sigqueueinfo
    rt_tgsigqueueinfo

    time gettimeofday clock_gettime clock_getres nanosleep clock_nanosleep getitimer setitimer
    timer_create timer_delete timer_settime timer_gettime timer_getoverrun
    timerfd_create timerfd_settime timerfd_gettime

    select pselect6 poll ppoll eventfd eventfd2
    epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2

    socket socketpair bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt
    sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg

    shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl
""".split()  # noqa: SIM905

# Each ends the whole run. So do `clone` with a namespace flag, a network socket, and any call through another ABI.
VIOLATIONS = """
    ptrace mount umount2 pivot_root unshare setns keyctl add_key request_key bpf perf_event_open userfaultfd
    kexec_load kexec_file_load reboot init_module finit_module delete_module
    fsopen fsconfig fsmount fspick move_mount open_tree mount_setattr open_by_handle_at
""".split()  # noqa: SIM905

# CLONE_NEWTIME, NEWNS, NEWCGROUP, NEWUTS, NEWIPC, NEWUSER, NEWPID and NEWNET.
NAMESPACE_FLAGS = (0x80, 0x2_0000, 0x200_0000, 0x400_0000, 0x800_0000, 0x1000_0000, 0x2000_0000, 0x4000_0000)

# These are Linux's numbers, whatever system the supervisor is on.
_EPERM, _F_SETPIPE_SZ, _PR_SET_SECCOMP, _RLIMIT_CORE = 1, 1031, 22, 4


class Refusal(NamedTuple):
    """An exception to a call that is allowed. With an errno of 0 it seems to succeed."""

    call: str
    errno: int
    equals: dict[int, int] = {}  # noqa: RUF012  # by index; the kernel ignores the upper half of an int, and so do these
    differs: tuple[int, int] | None = None  # an index and a value, compared whole


REFUSALS = (
    # The init may share the program's UID, which is all that prlimit asks.
    Refusal("prlimit64", _EPERM, {0: 1}),
    # Large pipes would use up the pages of everything else under the same UID.
    Refusal("fcntl", _EPERM, {1: _F_SETPIPE_SZ}),
    # A filter of the program's own could hide its violations.
    Refusal("prctl", _EPERM, {0: _PR_SET_SECCOMP}),
    # A core limit of 0 would send dumps to the host's handler.
    Refusal("setrlimit", 0, {0: _RLIMIT_CORE}),
    Refusal("prlimit64", 0, {1: _RLIMIT_CORE}, differs=(2, 0)),
)
