"""The manifests as Kustomize builds them after the steps in docs/operations.md, and their pods as `Container`s."""

import base64
import re
import shutil
import subprocess

import yaml

from tests.deploy.host import REPOSITORY, SETTINGS
from tests.deploy.network import Container
from threadline_cli.stack.programs import conda


def build(folder, *, scaling=False):
    """Gives the YAML."""
    shutil.copytree(REPOSITORY / "deploy/kubernetes", folder, ignore=shutil.ignore_patterns("*.env"))
    files = {"passwords": "PASSWORD", "gateway": "THREADLINE_API_KEY", "llm": "OPENAI_API_KEY", "tools": "SHOP_TOKEN"}
    for file, ending in files.items():
        given = (SETTINGS | {"SHOP_TOKEN": "tool-secret"}).items()
        (folder / f"{file}.env").write_text("".join(f"{k}={v}\n" for k, v in given if k.endswith(ending)))
    if scaling:
        (root := folder / "kustomization.yaml").write_text(root.read_text().replace("# components:", "components:"))
    kustomize = conda.installed("kustomize", "kustomize >=5") / "bin" / "kustomize"
    done = subprocess.run([kustomize, "build", folder], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


class Manifests:
    def __init__(self, text):
        self._objects = list(yaml.safe_load_all(text))
        self.workloads = self.of_kind("Deployment") | self.of_kind("StatefulSet")

    def of_kind(self, kind):
        return {each["metadata"]["name"]: each for each in self._objects if each["kind"] == kind}

    def pod(self, name):
        return self.workloads[name]["spec"]["template"]["spec"]

    def main(self, name):
        [container] = self.pod(name)["containers"]
        return container

    def selected(self, labels):
        templates = {name: each["spec"]["template"] for name, each in self.workloads.items()}
        return {name for name, each in templates.items() if labels.items() <= each["metadata"]["labels"].items()}

    def port(self, name, port):
        return next(each["containerPort"] for each in self.main(name)["ports"] if port in each.values())

    def environment(self, name, pod_name=""):
        """As the kubelet makes it."""
        container, secrets, env = self.main(name), self.of_kind("Secret"), {}

        def secret(reference):
            return {key: base64.b64decode(value).decode() for key, value in secrets[reference["name"]]["data"].items()}

        for source in container.get("envFrom", ()):
            if "secretRef" in source:
                env |= secret(source["secretRef"])
            else:
                env |= self.of_kind("ConfigMap")[source["configMapRef"]["name"]]["data"]
        for each in container["env"]:
            match each:
                case {"valueFrom": {"secretKeyRef": reference}}:
                    env[each["name"]] = secret(reference)[reference["key"]]
                case {"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}:
                    env[each["name"]] = pod_name
                case _:
                    env[each["name"]] = _expand(each["value"], env)
        return env

    def containers(self, app):
        """Every pod of a StatefulSet, and one of each Deployment."""
        services = self.of_kind("Service")
        for name, workload in self.workloads.items():
            front = next((k for k, v in services.items() if self.selected(v["spec"]["selector"]) == {name}), "")
            is_set = workload["kind"] == "StatefulSet"
            for number in range(workload["spec"].get("replicas", 1) if is_set else 1):
                pod = f"{name}-{number}"
                has_own_name = is_set and front == workload["spec"]["serviceName"]
                is_headless = has_own_name and services[front]["spec"].get("clusterIP") == "None"
                env = self.environment(name, pod)
                command = [_expand(word, env) for word in self.main(name).get("command", ())]
                yield pod, Container(name, f"{pod}.{front}" if is_headless else front, command, env, {"/app": app})


def _expand(text, env):
    return re.sub(r"\$\((\w+)\)", lambda found: env[found[1]], text)
