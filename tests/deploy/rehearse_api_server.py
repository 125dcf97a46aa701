"""Gives the manifests to a real kube-apiserver, which has no nodes and so runs nothing.

With KEDA_CRDS, the path of KEDA's definitions, it is given the scaling component too.
"""

import os
import subprocess
from contextlib import ExitStack

import pytest
import trustme

from tests.deploy.kubernetes import build
from tests.stack.dev_process import PATIENCE
from threadline_cli.stack.child import Child
from threadline_cli.stack.ports import free_port
from threadline_cli.stack.programs import conda
from threadline_cli.stack.waiting import wait_until

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    programs = conda.installed("kube-apiserver", "kubernetes-server >=1.30", "kubernetes-client", "etcd") / "bin"
    folder, authority, port = tmp_path_factory.mktemp("api"), trustme.CA(), free_port()
    authority.cert_pem.write_to_path(ca := folder / "ca.pem")
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(certificate := folder / "server.pem")
    issued.private_key_pem.write_to_path(key := folder / "server.key")
    (tokens := folder / "tokens.csv").write_text("rehearsal,admin,1,system:masters\n")
    store, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    servers = {
        "etcd": f"--data-dir={folder}/etcd --listen-client-urls={store} --advertise-client-urls={store} "
        f"--listen-peer-urls={peers} --initial-advertise-peer-urls={peers} --initial-cluster=default={peers}",
        "kube-apiserver": f"--etcd-servers={store} --bind-address=127.0.0.1 --secure-port={port} "
        "--advertise-address=127.0.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24 "
        f"--tls-cert-file={certificate} --tls-private-key-file={key} --token-auth-file={tokens} "
        f"--service-account-key-file={key} --service-account-signing-key-file={key} --service-account-issuer=rehearsal",
    }

    def kubectl(*arguments, given=None):
        login = [f"--server=https://127.0.0.1:{port}", f"--certificate-authority={ca}", "--token=rehearsal"]
        command = [programs / "kubectl", *login, "--warnings-as-errors", *arguments]
        return subprocess.run(command, input=given, env={"HOME": str(folder)}, capture_output=True, text=True)

    with ExitStack() as exits:
        log = exits.enter_context((folder / "log").open("wb"))
        for name, flags in servers.items():
            exits.callback(Child([programs / name, *flags.split()], env={}, stdout=log, stderr=log).kill)
        is_up = wait_until(lambda: kubectl("get", "--raw=/readyz").returncode == 0, 2 * PATIENCE)
        assert is_up, (folder / "log").read_text()[-4000:]
        yield kubectl


def test_the_api_server_takes_the_manifests_with_no_warning(kubectl, tmp_path):
    if definitions := os.environ.get("KEDA_CRDS"):
        assert kubectl("apply", "--server-side", "--warnings-as-errors=false", "-f", definitions).returncode == 0
        assert kubectl("wait", "--for=condition=Established", "crd", "--all").returncode == 0
    manifests = build(tmp_path / "built", scaling=bool(definitions))
    done = kubectl("apply", "--validate=strict", "-f", "-", given=manifests)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("created") == manifests.count("\n---\n") + 1

    for right, wrong, complaint in (
        ("livenessProbe:", "livelinessProbe:", "unknown field"),
        ("runAsNonRoot: true", "runAsNonRoot: false", "PodSecurity"),
    ):
        done = kubectl("apply", "--dry-run=server", "-f", "-", given=manifests.replace(right, wrong))
        assert done.returncode != 0 and complaint in done.stderr, done.stderr
