"""Hosts as network namespaces on one bridge. They have no names, and vanish with the processes that use them."""

import ctypes
import os
import subprocess
from contextlib import ExitStack, contextmanager

HUB = "hub"
"""Where the test itself runs, with whatever is given no host of its own."""

_NETWORK = 0x40000000  # CLONE_NEWNET
_libc = ctypes.CDLL(None, use_errno=True)


class Namespaces:
    """While it is entered, the calling thread is in the hub, and so are the threads and processes that it starts."""

    name = "network namespaces"

    def __init__(self, hosts):
        self._addresses = {host: f"10.77.0.{number}" for number, host in enumerate((HUB, *hosts), 1)}
        self._spaces = {}

    @classmethod
    def are_allowed(cls):
        try:
            with cls(["trial"]) as network:
                network.cut("trial", HUB)
        except (OSError, AttributeError, subprocess.CalledProcessError):
            return False
        return True

    def __enter__(self):
        with ExitStack() as exits:
            for host in self._addresses:
                with _coming_back():
                    _check(_libc.unshare(_NETWORK))
                    self._spaces[host] = _here()
                exits.callback(os.close, self._spaces[host])
            self._wire()
            exits.enter_context(self.inside(HUB))
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *_):
        self._exits.close()

    def _wire(self):
        self._ip(HUB, "link set lo up", "link add hub type bridge", *self._raise("hub", HUB))
        for number, host in enumerate(list(self._addresses)[1:]):
            space = f"/proc/{os.getpid()}/fd/{self._spaces[host]}"
            self._ip(HUB, f"link add v{number} type veth peer eth0 netns {space}", f"link set v{number} master hub up")
            self._ip(host, "link set lo up", *self._raise("eth0", host))

    def _raise(self, device, host):
        return f"address add {self._addresses[host]}/24 dev {device}", f"link set {device} up"

    def _ip(self, host, *commands):
        with self.inside(host):
            subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True, capture_output=True)

    @contextmanager
    def inside(self, host):
        with _coming_back():
            _check(_libc.setns(self._spaces[host], _NETWORK))
            yield

    def address(self, host):
        return self._addresses[host]

    def way(self, source, host, port):
        """Where `source` finds a port of `host`."""
        return f"{self._addresses[host]}:{port}"

    def cut(self, one, other):
        """Packets vanish both ways, and no connection is told."""
        self._route("add", one, other)

    def mend(self, one, other):
        self._route("delete", one, other)

    def _route(self, verb, one, other):
        self._ip(one, f"route {verb} blackhole {self._addresses[other]}")
        self._ip(other, f"route {verb} blackhole {self._addresses[one]}")


def _here():
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


@contextmanager
def _coming_back():
    home = _here()
    try:
        yield
    finally:
        try:
            _check(_libc.setns(home, _NETWORK))
        finally:
            os.close(home)


def _check(result):
    if result != 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
