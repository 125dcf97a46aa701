"""Stands in for Docker's engine. Compose itself reads the files and the flags, and a `Network` runs the containers."""

import json
import re
import signal
import subprocess
from functools import partial
from itertools import dropwhile

from tests.deploy.host import compose_program
from tests.deploy.network import Container, Network
from threadline_cli.stack.environment import SERVICES


class Engine:
    """Call it as `docker`."""

    def __init__(self, folder, exits, **settings):
        self._folder, self._exits, self._settings = folder, exits, settings
        self.network, self.left_out = None, set()

    def __call__(self, arguments, settings):
        match arguments:
            case ["compose", *rest]:
                verb = list(dropwhile(lambda word: word not in ("up", "ps", "port", "logs", "down"), rest))
                compose = partial(_compose, {**settings, **self._settings}, *rest[: -len(verb)])
                compose(*verb, "--help")  # Fails on a flag that it does not know.
                return self._compose(verb, compose)
            case ["exec", name, *command]:
                done = self.network.run(name, *command)
                assert done.returncode == 0, done.stderr
                return done.stdout
            case ["kill", name]:
                self.network.processes[name].kill()
                return f"{name}\n"
            case ["wait", name]:
                code = self.network.processes[name].exit_code
                return f"{128 - code if code < 0 else code}\n"
        raise NotImplementedError(arguments)

    def _compose(self, verb, compose):
        match verb:
            case ["up", "--build", "--wait"]:
                self.up(json.loads(compose("--profile", "operator", "config", "--format", "json"))["services"])
            case ["ps", "--status", "running", "--format", "{{.Name}}", service]:
                return "".join(f"{name}\n" for name in self.network.running(service))
            case ["port", service, port]:
                assert int(port) in [each["target"] for each in self.services[service]["ports"]]
                return f"{self.network.address(f'{service}-1', port)}\n"
            case ["logs", *_]:
                return "".join(self.network.log(name)[-2000:] for name in self.network.processes)
            case ["down", *_]:
                self._exits.close()
            case _:
                assert verb == ["ps"]
        return ""

    def up(self, services):
        self.services = services
        self.network = Network(self._folder, dict(_containers(services)), self._exits)
        started = {"postgres", "operator"}
        while waiting := services.keys() - started:
            ready = {name for name in waiting if started.issuperset(services[name].get("depends_on", ()))}
            self.start(*set(self.network.replicas(*ready)) - self.left_out)
            started |= ready

    def start(self, *names):
        assert names
        self.network.start(*names)
        for name in names:
            self.network.wait_for(name, partial(self._is_healthy, name))

    def _is_healthy(self, name):
        service = self.network.containers[name].service
        if service in (*SERVICES, "model"):  # A service's own check is a process, and test_compose.py runs it.
            return re.search(r"\bready\b", self.network.log(name))
        return self.network.passes(name, *self.services[service]["healthcheck"]["test"][1:])


def _compose(settings, *arguments):
    done = subprocess.run([compose_program(), *arguments], env=settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def _containers(services):
    for service, given in services.items():
        env = {name: value for name, value in given.get("environment", {}).items() if value is not None}
        mounts = {each["target"]: each["source"] for each in given.get("volumes", ()) if each["type"] == "bind"}
        stop_signal = signal.Signals[given.get("stop_signal", "SIGTERM")]
        for number in range(1, given.get("deploy", {}).get("replicas", 1) + 1):
            yield f"{service}-{number}", Container(service, service, given["command"] or [], env, mounts, stop_signal)
