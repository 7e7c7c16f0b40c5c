"""The files under serving/, and a server that is set up by them."""

import base64
import json
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import urllib3
import yaml
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from pictures import encoded, noise
from stand_in import StandIn

import tfgalve
from tfgalve.deploy import launch

SERVING = Path(__file__).parents[1] / "serving"
SHIPPED = SERVING.parent / "saved_models/clothes/1"
CONFIG = (SERVING / "models.config").read_text()
DOCKERFILE = (SERVING / "Dockerfile").read_text().replace("\\\n", "")
FLAGS = json.loads(re.search(r"^ENTRYPOINT (.*)", DOCKERFILE, re.MULTILINE)[1])

# tensorflow-serving-api leaves these messages out. The names and types are those of the server's
# monitoring_config.proto.
MESSAGES = {
    "PrometheusConfig": {"enable": {"type": "TYPE_BOOL"}, "path": {"type": "TYPE_STRING"}},
    "MonitoringConfig": {
        "prometheus_config": {"type": "TYPE_MESSAGE", "type_name": ".PrometheusConfig"}
    },
}


def parse(file, message):
    pool = descriptor_pool.DescriptorPool()
    types = [
        {
            "name": name,
            "field": [{"name": f, "number": n, **fields[f]} for n, f in enumerate(fields, 1)],
        }
        for name, fields in MESSAGES.items()
    ]
    pool.Add(descriptor_pb2.FileDescriptorProto(name="serving.proto", message_type=types))
    kind = message_factory.GetMessageClass(pool.FindMessageTypeByName(message))
    return text_format.Parse((SERVING / file).read_text(), kind())


@pytest.fixture
def server(tmp_path):
    (tmp_path / "1").symlink_to(SHIPPED)
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        server = StandIn(tmp_path, f"{folder}/grpc", CONFIG, FLAGS)
        yield server
        server.stop()


def answering(server, client):
    client.predict(noise(1, 28, 28))
    return server.versions[-1]


@pytest.mark.parametrize("transport", ["rest", "grpc"])
def test_a_new_export_a_canary_and_a_rollback(server, transport, monkeypatch):
    monkeypatch.setattr("tfgalve.deploy.client.UNLABELLED_SECONDS", 0)
    client = tfgalve.Client(server.urls[transport])
    assert answering(server, client) == 1
    (server.base / "2").symlink_to(SHIPPED)
    assert answering(server, client) == 2

    suggested = "\n".join(re.findall("^#   (.*)", CONFIG, re.MULTILINE))
    server.config = re.sub("(?m)^    model_version_policy.*", suggested, CONFIG)
    assert answering(server, client) == 1
    assert answering(server, tfgalve.Client(server.urls[transport], label="canary")) == 2
    assert answering(server, tfgalve.Client(server.urls[transport], version=2)) == 2
    pinning = f"{server.urls['rest']}/v1/models/tfgalve/versions/2:predict"
    assert answering(server, tfgalve.Client(pinning)) == 2


def side_by_side(server):
    """The replies to two good requests alone, and to the same among three bad ones."""

    def post(signature, inputs, seconds=2):
        body = {"signature_name": signature, "inputs": inputs}
        url = f"{server.urls['rest']}/v1/models/tfgalve:predict"
        try:
            reply = urllib3.request("POST", url, json=body, timeout=seconds, retries=False)
        except urllib3.exceptions.ReadTimeoutError:
            return "no answer"
        return reply.json()["outputs"]["reason"] if reply.status == 200 else reply.status

    image = {"b64": base64.b64encode(encoded(noise(28, 28))).decode()}
    good = [("serving_default", [image]), ("pixels", noise(1, 28, 28, 1).tolist())]
    bad = [("pixels", noise(1, 9, 9, 1).tolist()), ("serving_default", [])]
    bad += [("serving_default", [[image, image]])]
    alone = [post(*request, seconds=60) for request in good]
    with ThreadPoolExecutor(5) as callers:
        return alone, list(callers.map(lambda request: post(*request), good + bad))


def test_one_caller_harms_no_other(server):
    alone, replies = side_by_side(server)
    assert [type(reply) for reply in alone] == [list, list]
    assert replies == [*alone, ["pixels must be 28x28x1"], [], 400]


def test_with_batching_on_they_would(server):
    server.flags["--enable_batching"] = "true"
    assert side_by_side(server)[1] == [400, 400, 400, "no answer", 400]


def test_prometheus_is_on():
    assert parse("monitoring.config", "MonitoringConfig").prometheus_config.enable


def test_the_image_starts_with_the_configs_that_are_here_and_enough_threads():
    assert f"FROM {launch.IMAGE}\n" in DOCKERFILE
    assert {"--allow_version_labels_for_unavailable_models=true", *launch.THREADS} <= set(FLAGS)
    configs = {flag.split("/config/")[1] for flag in FLAGS if "/config/" in flag}
    assert configs == {path.name for path in SERVING.glob("*.config")}


def test_compose_and_kubernetes_expose_nothing_and_keep_the_images_flags():
    service = yaml.safe_load((SERVING / "compose.yaml").read_text())["services"]["tfgalve"]
    assert [port.split(":")[0] for port in service["ports"]] == ["127.0.0.1"] * 2
    assert "entrypoint" not in service
    deployment, service, _ = yaml.safe_load_all((SERVING / "kubernetes.yaml").read_text())
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    assert "command" not in container
    assert container["readinessProbe"]["httpGet"]["path"] == "/v1/models/tfgalve/metadata"
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert container[probe]["timeoutSeconds"] >= 10
    assert service["spec"]["type"] == "ClusterIP"
