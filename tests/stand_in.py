"""The model server around real exports, on loopback, behaving as 2.20.0 was seen to."""

import base64
import json
import os
import re
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
import numpy as np
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf.config_pb2 import CallableOptions
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

ROUTE = re.compile(r"/v1/models/([^/:]+)(?:/versions/(\d+)|/labels/(\w+))?(:predict)?")
LABELLED = """model_config_list { config {
  model_version_policy { specific { versions: 1 } } version_labels { key: "stable" value: 1 }
} }"""
BATCH_SECONDS, NEVER_SECONDS = 0.3, 3
CODES = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    404: grpc.StatusCode.NOT_FOUND,
    429: grpc.StatusCode.RESOURCE_EXHAUSTED,
    500: grpc.StatusCode.INTERNAL,
    503: grpc.StatusCode.UNAVAILABLE,
}


class Refusal(Exception):
    pass


@cache
def signatures(export):
    """Functions that, like the server, take a tensor of any shape."""
    session = tf.compat.v1.Session(graph=tf.Graph())
    with session.graph.as_default():
        saved = tf.compat.v1.saved_model.load(session, ["serve"], str(export))

    def function(signature):
        options = CallableOptions(
            feed=[x.name for x in signature.inputs.values()],
            fetch=[x.name for x in signature.outputs.values()],
        )
        call = session._make_callable_from_options(options)
        return lambda values: dict(zip(signature.outputs, call(values), strict=True))

    return {name: function(x) for name, x in saved.signature_def.items() if x.inputs}


class StandIn(prediction_service_pb2_grpc.PredictionServiceServicer):
    """Serves the versions in `base` as "tfgalve", by `config`, which can change, and `flags`.

    `mishaps` befall the next requests. `batches` and `versions` note what reached a model.
    """

    def __init__(self, base, socket, config=LABELLED, flags=()):
        self.base, self.config = base, config
        self.flags = dict(flag.partition("=")[::2] for flag in flags)
        self.mishaps, self.batches, self.versions = [], [], []
        self.waiting, self.lock = {}, threading.Lock()
        threads = self.flags.get("--rest_api_num_threads", 4 * os.cpu_count())
        self.threads = threading.Semaphore(int(threads))
        self.http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.http.stand_in = self
        threading.Thread(target=self.http.serve_forever, args=[0.01], daemon=True).start()
        self.grpc = grpc.server(ThreadPoolExecutor(2))
        prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(self, self.grpc)
        self.grpc.add_insecure_port(f"unix:{socket}")
        self.urls = {
            "rest": f"http://127.0.0.1:{self.http.server_port}",
            "grpc": f"grpc://127.0.0.1:{self.grpc.add_insecure_port('127.0.0.1:0')}",
            "socket": f"unix:{socket}",
        }
        self.grpc.start()

    def stop(self):
        self.http.shutdown()
        self.http.server_close()
        self.grpc.stop(None)

    def choose(self, name, version, label):
        (config,) = text_format.Parse(self.config, ModelServerConfig()).model_config_list.config
        policy = config.model_version_policy
        found = sorted(int(path.name) for path in self.base.iterdir())
        loaded = [n for n in found if n in policy.specific.versions] or found[-1:]
        if label is not None:
            if name != "tfgalve" or label not in config.version_labels:
                raise Refusal(400, f"Unrecognized servable version label: {label}")
            version = config.version_labels[label]
        if name != "tfgalve" or version not in (None, *loaded):
            raise Refusal(404, "Servable not found for request")
        return version or max(loaded)

    def run(self, name, version, label, signature, values):
        version = self.choose(name, version, label)
        self.batches.append(len(values))
        self.versions.append(version)
        mishap = self.mishaps.pop(0) if self.mishaps else None
        if mishap == "slow":
            time.sleep(0.5)
        elif mishap:
            raise Refusal(mishap, "Something went wrong")
        function = signatures((self.base / str(version)).resolve())[signature or "serving_default"]
        batching = self.flags.get("--enable_batching") in ("", "true")
        try:
            return self.merged(function, values) if batching else function(values)
        except (tf.errors.OpError, ValueError) as error:
            raise Refusal(400, str(error)) from error

    def merged(self, function, values):
        """Requests that arrive together run as one, and fail as one. An empty one hangs."""
        if not len(values):
            time.sleep(NEVER_SECONDS)
        with self.lock:
            batch, result = self.waiting.setdefault(function, ([], Future()))
            first, start = not batch, sum(map(len, batch))
            batch.append(values)
        if first:
            time.sleep(BATCH_SECONDS)
            with self.lock:
                del self.waiting[function]
            try:
                result.set_result(function(np.concatenate(batch)))
            except (tf.errors.OpError, ValueError) as error:
                result.set_exception(error)
        return {name: x[start:][: len(values)] for name, x in result.result().items()}

    def Predict(self, request, context):
        spec, images = request.model_spec, tf.make_ndarray(request.inputs["image_bytes"])
        version = spec.version.value if spec.HasField("version") else None
        try:
            outputs = self.run(
                spec.name, version, spec.version_label or None, spec.signature_name, images
            )
        except Refusal as refusal:
            context.abort(CODES[refusal.args[0]], refusal.args[1])
        return predict_pb2.PredictResponse(
            outputs={k: tf.make_tensor_proto(v) for k, v in outputs.items()}
        )


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        assert ROUTE.fullmatch(self.path).groups() == ("tfgalve", None, None, None)
        self.reply(200, {"model_version_status": [{"version": "1", "state": "AVAILABLE"}]})

    def do_POST(self):
        name, version, label, verb = ROUTE.fullmatch(self.path).groups()
        body = json.loads(
            self.rfile.read(int(self.headers["Content-Length"])), object_hook=as_bytes
        )
        assert verb
        given = body.get("instances") or body["inputs"]
        signature = body.get("signature_name")
        given = given["image_bytes"] if isinstance(given, dict) else given
        images = np.array(given, np.uint8 if signature == "pixels" else object)
        server = self.server.stand_in
        try:
            with server.threads:
                outputs = server.run(name, version and int(version), label, signature, images)
        except Refusal as refusal:
            return self.reply(refusal.args[0], {"error": refusal.args[1]})
        columns = {
            key: [as_json(key, x) for x in values.tolist()] for key, values in outputs.items()
        }
        rows = [{key: values[row] for key, values in columns.items()} for row in range(len(images))]
        return self.reply(200, {"outputs": columns} if "inputs" in body else {"predictions": rows})

    def reply(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body, allow_nan=False).encode())

    def log_message(self, *_):
        pass


def as_bytes(value):
    return base64.b64decode(value["b64"], validate=True) if value.keys() == {"b64"} else value


def as_json(name, value):
    if name.endswith("_bytes"):
        return {"b64": base64.b64encode(value).decode()}
    return value.decode() if isinstance(value, bytes) else value
