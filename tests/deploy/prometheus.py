"""A real Prometheus over a `Network`'s services."""

import json
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from math import nan

import httpx

from tests.deploy.host import REPOSITORY
from tests.deploy.network import http
from tests.stack.dev_process import PATIENCE
from threadline_cli.stack.child import Child
from threadline_cli.stack.environment import SERVICES
from threadline_cli.stack.ports import free_port
from threadline_cli.stack.programs import conda
from threadline_cli.stack.waiting import wait_until

MONITORING = REPOSITORY / "deploy" / "monitoring"


# For each alert, series that must set it off, by the number of the scrape. None leaves a series out.
TROUBLE = {
    "ThreadlineServiceDown": {'service_info{service="llm"}': lambda scrape: 1 if scrape == 0 else None},
    "ThreadlineCannotReachNats": {"inbox_commands": lambda _: nan},
    "ThreadlineCommandsWait": {
        'oldest_command_age_seconds{replica="a"}': lambda _: 31,
        'oldest_command_age_seconds{replica="b"}': lambda _: nan,
    },
    "ThreadlineProjectorHalted": {"projector_halted": lambda _: 1},
    "ThreadlineProjectorBehind": {"projector_lag_seconds": lambda _: nan},
    "ThreadlineRequestsFail": {
        'gateway_requests_total{status="503"}': lambda scrape: scrape,
        'gateway_requests_total{status="200"}': lambda scrape: 9 * scrape,
    },
    "ThreadlineRunsFail": {
        'runs_total{status="failed"}': lambda scrape: scrape,
        'runs_total{status="completed"}': lambda scrape: 4 * scrape,
    },
    "ThreadlineToolCallLost": {'steps_total{kind="tool",status="lost"}': lambda _: 1},
}


class _Trouble(BaseHTTPRequestHandler):
    def do_GET(self):
        scrape = next(self.server.scrapes[self.path])
        values = {name: value(scrape) for name, value in TROUBLE[self.path[1:]].items()}
        self.send_response(200)
        self.end_headers()
        self.wfile.write("".join(f"threadline_{k} {v}\n" for k, v in values.items() if v is not None).encode())

    def log_message(self, *_):
        pass


class Prometheus:
    """The services are labelled as pods are. Each alert's trouble is in a namespace of that alert's name."""

    def __init__(self, network, port, exits):
        targets = [
            {"targets": [network.address(pod, port)], "labels": {"namespace": "threadline", "pod": pod}}
            for pod in network.replicas(*SERVICES)
        ]
        trouble = exits.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), _Trouble))
        trouble.scrapes = defaultdict(count)
        threading.Thread(target=trouble.serve_forever, args=[0.05], daemon=True).start()
        exits.callback(trouble.shutdown)
        targets += [
            {
                "targets": [f"127.0.0.1:{trouble.server_port}"],
                "labels": {"namespace": each, "__metrics_path__": f"/{each}"},
            }
            for each in TROUBLE
        ]
        config = {
            "rule_files": [str(MONITORING / "alerts.yml")],  # It does not start if they are not valid.
            "scrape_configs": [{"job_name": "pods", "scrape_interval": "1s", "static_configs": targets}],
        }
        program = conda.installed("prometheus", "prometheus") / "bin" / "prometheus"
        (file := network.folder / "prometheus.json").write_text(json.dumps(config))
        self._address = f"127.0.0.1:{free_port()}"
        flags = [f"--config.file={file}", f"--storage.tsdb.path={network.folder / 'tsdb'}", "--log.level=error"]
        exits.callback(Child([program, *flags, f"--web.listen-address={self._address}"]).kill)

    def query(self, expression):
        """Its labels and values, once it has some."""
        values = []

        def has_values():
            try:
                reply = http.get(f"http://{self._address}/api/v1/query", params={"query": expression})
            except httpx.TransportError:
                return False
            if reply.status_code != 503:
                assert reply.is_success, f"{expression}: {reply.text}"
                values[:] = [(each["metric"], float(each["value"][1])) for each in reply.json()["data"]["result"]]
            return values

        assert wait_until(has_values, PATIENCE / 2), f"{expression} gives nothing."
        return values
