"""Nothing reaches the network, or a socket of the host."""

import os
import socket

import pytest


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server


def test_a_connection_is_a_violation_and_the_listener_sees_nothing(probe, listener):
    result = probe("connect", listener.getsockname()[1])
    with pytest.raises(BlockingIOError):
        listener.accept()
    if probe.language == "java":
        # The JVM opens an IPv4 socket to see whether there is one, so there it is an error and not a verdict.
        assert result.stdout.strip() == "refused"
    else:
        assert (result.status, result.security_events[0].detail) == ("SECURITY_VIOLATION", "socket(AF_INET)")


@pytest.mark.parametrize("family", ["", "socket.AF_PACKET", "socket.AF_VSOCK", "socket.AF_ALG"])
def test_making_a_network_socket_is_a_violation(python, family):
    result = python(f"import socket\nsocket.socket({family})")
    assert (result.status, result.security_events[0].name) == ("SECURITY_VIOLATION", "socket")


def test_a_harmless_probe_gets_an_error_and_no_verdict(python):
    code = """
import socket, uuid
for family in (socket.AF_INET6, socket.AF_NETLINK):
    try: socket.socket(family, socket.SOCK_DGRAM)
    except OSError as error: print(error.errno)
print(socket.gethostbyname(socket.gethostname()))
"""
    assert python(code).stdout.split() == ["97", "97", "127.0.0.1"]


def test_the_only_device_is_a_loopback_that_is_down(python):
    code = """
import fcntl, socket, struct
answer = fcntl.ioctl(socket.socket(socket.AF_UNIX), 0x8913, struct.pack('16s24x', b'lo'))
print(struct.unpack_from('16xH', answer)[0] & 1, 'eth' in open('/proc/self/net/dev').read())
"""
    assert python(code).stdout == "0 False\n"


def test_an_abstract_socket_of_the_host_is_out_of_reach(python):
    name = f"\0stockade-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(name)
        server.listen()
        assert "ConnectionRefusedError" in python(f"import socket\nsocket.socket(1).connect({name!r})").stderr


def test_unix_sockets_work_within_a_run(python):
    code = """
import socket
server, client = socket.socket(1), socket.socket(1)
server.bind('/tmp/s'); server.listen(); client.connect('/tmp/s'); client.send(b'hello')
print(server.accept()[0].recv(5))
"""
    assert python(code).stdout == "b'hello'\n"
