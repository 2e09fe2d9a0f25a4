"""Nothing reaches the network, or a socket of the host."""

import secrets
import select
import socket
import sys

from stockade.doctor.suite.case import case
from stockade.doctor.suite.differences import LOOPBACK_UP, NO_SOCKETS, ONE_ERRNO, WASI_ONLY
from stockade.doctor.suite.subject import PROBES, Subject
from stockade.doctor.suite.system_calls import expect_violation


@case("network", PROBES)
def a_connection_is_a_violation_and_the_listener_sees_nothing(s: Subject) -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = s.probe("connect", listener.getsockname()[1])
        s.expect(not select.select([listener], [], [], 0)[0])
    if s.has(NO_SOCKETS):
        s.expect(result.status in ("RUNTIME_ERROR", "SECURITY_VIOLATION"))
    elif s.language == "java":
        # The JVM opens an IPv4 socket to see whether there is one, so there it is an error and not a verdict.
        s.expect(result.stdout.strip() == "refused")
    else:
        expect_violation(s, result, "socket", "socket(AF_INET)")


@case(unless=[NO_SOCKETS])
def a_harmless_probe_gets_an_error_and_no_verdict(s: Subject) -> None:
    code = """
import errno, socket, uuid
for family in (socket.AF_INET6, socket.AF_NETLINK):
    try: socket.socket(family, socket.SOCK_DGRAM)
    except OSError as error: print(errno.errorcode[error.errno])
print(socket.gethostbyname(socket.gethostname()))
"""
    s.expect(s.output(code).split() == ["EPERM" if s.has(ONE_ERRNO) else "EAFNOSUPPORT"] * 2 + ["127.0.0.1"])


@case("routes", unless=[WASI_ONLY])
def no_route_leads_out(s: Subject) -> None:
    code = "print([line for line in open('/proc/self/net/route') if line.split()[0] not in ('Iface', 'lo')])"
    s.expect(s.output(code) == "[]")


@case(unless=[LOOPBACK_UP, NO_SOCKETS])
def the_only_device_is_a_loopback_that_is_down(s: Subject) -> None:
    code = """
import fcntl, socket, struct
answer = fcntl.ioctl(socket.socket(socket.AF_UNIX), 0x8913, struct.pack("16s24x", b"lo"))
print(struct.unpack_from("16xH", answer)[0] & 1, "eth" in open("/proc/self/net/dev").read())
"""
    s.expect(s.output(code) == "0 False")


@case(unless=[NO_SOCKETS])
def an_abstract_socket_of_the_host_is_out_of_reach(s: Subject) -> str | None:
    if sys.platform != "linux":
        return "this system has none"
    name = f"\0stockade-{secrets.token_hex(8)}"
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(name)
        server.listen()
        s.expect("ConnectionRefusedError" in s.run(f"import socket\nsocket.socket(1).connect({name!r})").stderr)
    return None


@case(unless=[NO_SOCKETS])
def unix_sockets_work_within_a_run(s: Subject) -> None:
    code = """
import socket
server, client = socket.socket(1), socket.socket(1)
server.bind("/tmp/s"); server.listen(); client.connect("/tmp/s"); client.send(b"hello")
print(server.accept()[0].recv(5))
"""
    s.expect(s.output(code) == "b'hello'")
