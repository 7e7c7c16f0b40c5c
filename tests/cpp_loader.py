"""Call a SavedModel through TensorFlow's C++ loader, which `tensorflow_model_server` uses.

A model that runs in Python can still fail here. Switching XLA off, as the server does, holds for
the whole process, so `call` starts another.
"""

import ctypes
import importlib.util
import os
import pickle
import subprocess
import sys
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np

# Another Python's TensorFlow can stand in for an older server's.
PYTHON = os.environ.get("TFGALVE_RUNTIME_PYTHON", sys.executable)
DTYPES = {1: np.float32, 3: np.int32, 4: np.uint8}
STRING, UINT8, STRING_SIZE = 7, 4, 24


def call(folder, requests):
    """For each (signature, array or list of bytes), a dict of arrays or the runtime's error."""
    from tensorflow.core.protobuf import saved_model_pb2

    saved = saved_model_pb2.SavedModel.FromString((Path(folder) / "saved_model.pb").read_bytes())
    signatures = saved.meta_graphs[0].signature_def
    calls = []
    for name, values in requests:
        (source,) = signatures[name].inputs.values()
        outputs = {key: tensor.name for key, tensor in signatures[name].outputs.items()}
        calls.append((source.name, outputs, values))
    done = subprocess.run(
        [PYTHON, __file__, folder], input=pickle.dumps(calls), capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    return pickle.loads(done.stdout)


class Port(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


class Session:
    def __init__(self, folder):
        home = Path(importlib.util.find_spec("tensorflow").origin).parent
        ctypes.CDLL(home / "libtensorflow_framework.so.2", ctypes.RTLD_GLOBAL)
        self.library = ctypes.CDLL(home / "libtensorflow_cc.so.2")
        self.c("_ZN10tensorflow21DisableXlaCompilationEv")
        self.status, self.graph = self.c("TF_NewStatus"), self.c("TF_NewGraph")
        self.session = self.c(
            "TF_LoadSessionFromSavedModel",
            *(self.c("TF_NewSessionOptions"), None, folder.encode(), (c_char_p * 1)(b"serve"), 1),
            *(self.graph, None, self.status),
        )
        assert not self.error(), self.error()

    def c(self, name, *arguments, returns=c_void_p):
        function = getattr(self.library, name)
        function.restype = returns
        result = function(*arguments)
        return c_void_p(result) if returns is c_void_p else result

    def error(self):
        return self.c("TF_Message", self.status, returns=c_char_p).decode()

    def port(self, name):
        operation, index = name.split(":")
        return Port(self.c("TF_GraphOperationByName", self.graph, operation.encode()), int(index))

    def tensor(self, values):
        pixels = isinstance(values, np.ndarray)
        shape = values.shape if pixels else (len(values),)
        size = c_size_t(values.nbytes if pixels else STRING_SIZE * len(values))
        dimensions = (c_int64 * len(shape))(*shape)
        tensor = self.c(
            "TF_AllocateTensor", UINT8 if pixels else STRING, dimensions, len(shape), size
        )
        data = self.c("TF_TensorData", tensor)
        if pixels:
            ctypes.memmove(data, values.tobytes(), size)
        else:
            for row, value in enumerate(values):
                string = c_void_p(data.value + STRING_SIZE * row)
                self.c("TF_StringInit", string)
                self.c("TF_StringCopy", string, value, c_size_t(len(value)))
        return tensor

    def array(self, tensor):
        assert self.c("TF_NumDims", tensor, returns=c_int) == 1, "batching needs outputs of [N]"
        kind = self.c("TF_TensorType", tensor, returns=c_int)
        rows = self.c("TF_Dim", tensor, 0, returns=c_int64)
        data = self.c("TF_TensorData", tensor)
        if kind != STRING:
            return np.frombuffer(ctypes.string_at(data, 4 * rows), DTYPES[kind])
        strings = [c_void_p(data.value + STRING_SIZE * row) for row in range(rows)]
        starts = [self.c("TF_StringGetDataPointer", string) for string in strings]
        sizes = [self.c("TF_StringGetSize", string, returns=c_size_t) for string in strings]
        return np.array(list(map(ctypes.string_at, starts, sizes)), object)

    def run(self, source, outputs, values):
        ports = (Port * len(outputs))(*map(self.port, outputs.values()))
        results = (c_void_p * len(outputs))()
        self.c(
            "TF_SessionRun",
            *(self.session, None, byref(self.port(source)), byref(self.tensor(values)), 1),
            *(ports, ctypes.cast(results, POINTER(c_void_p)), len(outputs)),
            *(None, 0, None, self.status),
        )
        arrays = (self.array(c_void_p(result)) for result in results)
        return self.error() or dict(zip(outputs, arrays, strict=True))


if __name__ == "__main__":
    session = Session(sys.argv[1])
    pickle.dump([session.run(*each) for each in pickle.load(sys.stdin.buffer)], sys.stdout.buffer)
