"""The server's two wire formats, and its errors in plain words."""

import base64
from dataclasses import dataclass
from urllib.parse import quote

import numpy as np
import urllib3

from tfgalve.answers import OUTPUTS
from tfgalve.errors import BadInput, ServerError

# gRPC's status for each of the server's HTTP statuses.
GRPC_STATUSES = {
    "INVALID_ARGUMENT": 400,
    "FAILED_PRECONDITION": 400,
    "NOT_FOUND": 404,
    "RESOURCE_EXHAUSTED": 429,
    "UNAVAILABLE": 503,
    "DEADLINE_EXCEEDED": 504,
}
REMEDIES = {
    400: "Check that the model is a tfgalve export, that the label exists, and that the batch "
    "size is within the server's max_batch_size.",
    404: "Check the model's name and version, and that the server has finished loading it.",
    429: "The server is overloaded.",
    503: "The server is overloaded or not running.",
    504: "Send smaller batches, or allow more time.",
}


class Busy(Exception):
    """The same request may succeed later."""


class UnknownLabel(ServerError):
    """The model's config gives no version this label."""


@dataclass(frozen=True)
class Target:
    url: str
    name: str
    version: int | None
    timeout: float

    def failure(self, status: int, message: str) -> Exception:
        remedy = REMEDIES.get(status, "The server's log should say more.")
        refusal = UnknownLabel if "Unrecognized servable version label" in message else ServerError
        kind = Busy if status in (429, 503) else refusal
        return kind(f"{self.url} gave no answer for {self.name!r}: {message.rstrip('.')}. {remedy}")

    def checked(self, outputs: object) -> dict[str, np.ndarray]:
        """Exports of 0.2.0 and earlier have no `suggestion_name`."""
        if not isinstance(outputs, dict) or OUTPUTS.keys() - outputs.keys() - {"suggestion_name"}:
            raise self.failure(400, "its reply lacks tfgalve's outputs")
        return {"suggestion_name": np.full(len(outputs["label"]), "")} | outputs


class Rest:
    def __init__(self, target: Target) -> None:
        self.target = target
        # Unlike `requests`, it never sends the images by way of a proxy from the environment.
        self.pool = urllib3.PoolManager(timeout=target.timeout, retries=False)
        self.url = target.url.rstrip("/").removesuffix(":predict")
        if "/v1/models/" not in self.url:
            self.url += f"/v1/models/{quote(target.name, safe='')}"
        if target.version is not None:
            self.url += f"/versions/{target.version}"

    def send(self, images: list[bytes], label: str | None) -> dict[str, np.ndarray]:
        url = self.url if label is None else f"{self.url}/labels/{quote(label, safe='')}"
        encoded = [{"b64": base64.b64encode(image).decode()} for image in images]
        try:
            reply = self.pool.request(
                "POST", f"{url}:predict", json={"inputs": {"image_bytes": encoded}}
            )
        except urllib3.exceptions.ReadTimeoutError as error:
            raise self.target.failure(504, f"no reply in {self.target.timeout:g} s") from error
        except urllib3.exceptions.HTTPError as error:
            raise ServerError(
                f"Can't reach {self.target.url} ({error.__cause__ or error}). Check that the "
                "server runs, and that this is its REST port, usually 8501."
            ) from error
        try:
            body = dict(reply.json())
        except (ValueError, TypeError):
            body = {}
        if reply.status != 200:
            raise self.target.failure(reply.status, body.get("error", f"HTTP {reply.status}"))
        return self.target.checked(body.get("outputs"))


class Grpc:
    def __init__(self, target: Target) -> None:
        try:
            import grpc
            from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub
        except ImportError as error:
            raise BadInput(f"gRPC needs: pip install 'tfgalve[serving]' ({error})") from error

        self.target = target
        options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
        address = target.url.removeprefix("grpc://").removeprefix("grpcs://").rstrip("/")
        if target.url.startswith("grpcs:"):
            channel = grpc.secure_channel(address, grpc.ssl_channel_credentials(), options)
        else:
            channel = grpc.insecure_channel(address, options)
        self.stub = PredictionServiceStub(channel)

    def send(self, images: list[bytes], label: str | None) -> dict[str, np.ndarray]:
        import grpc
        import tensorflow as tf
        from tensorflow_serving.apis.predict_pb2 import PredictRequest

        target = self.target
        version = None if target.version is None else {"value": target.version}
        request = PredictRequest(
            model_spec={"name": target.name, "version": version, "version_label": label},
            inputs={"image_bytes": tf.make_tensor_proto(np.array(images, object), tf.string)},
        )
        try:
            reply = self.stub.Predict(request, timeout=target.timeout)
        except grpc.RpcError as error:
            status = GRPC_STATUSES.get(error.code().name, 500)
            raise target.failure(status, error.details()) from error
        return target.checked({name: tf.make_ndarray(x) for name, x in reply.outputs.items()})
