import http.server
import json
import threading

import pytest

from examples.demo import local_model as module
from threadline.errors import SetupError


@pytest.fixture
def ollama(monkeypatch, tmp_path):
    """The models of a stand-in for the user's Ollama, on a terminal whose user agrees to nothing."""
    models = {}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer({"models": [{"name": name, **model} for name, model in models.items()]})

        def do_POST(self):
            self.answer(models[json.loads(self.rfile.read(int(self.headers["Content-Length"])))["model"]])

        def answer(self, body):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{server.server_port}")
        monkeypatch.setenv("THREADLINE_CACHE_DIR", str(tmp_path))
        monkeypatch.setattr(module, "console", module.Console(stderr=True, force_terminal=True, width=500))
        monkeypatch.setattr("sys.stdin.isatty", lambda: True)
        monkeypatch.setattr("builtins.input", lambda *_: "n")
        yield models, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_running_ollama_lends_its_first_local_model_that_calls_tools(ollama):
    models, address = ollama
    models["plain"] = {"capabilities": ["completion"]}
    models["hosted"] = {"capabilities": ["completion", "tools"], "remote_host": address}
    models["able"] = {"capabilities": ["completion", "tools"]}
    with module.local_model() as model:
        assert model == (f"{address}/v1", "able")


def test_nothing_is_downloaded_for_a_user_who_hears_the_size_and_declines(ollama, tmp_path, capsys):
    with pytest.raises(SetupError, match="MODEL=scripted"), module.local_model():
        pass
    assert "GB" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []
