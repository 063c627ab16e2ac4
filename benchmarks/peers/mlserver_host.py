"""MLServer on loopback, in an environment of its own, set up to be as fast as it can."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import onnxruntime
import orjson

from kitecast.types import Floats
from tests.support.backends import free_port, wait_for

HERE = Path(__file__).parent
ENVIRONMENT = HERE.parents[1] / "build" / "peers" / "mlserver"
FASTEST = {"parallel_workers": 0, "debug": False, "metrics_endpoint": None, "gzip_enabled": False}


@contextmanager
def mlserver(onnx: bytes, calendar: Floats) -> Iterator[str]:
    """The URL of the model's `infer`. In place of its calendar, a request may name the `first` row of this one."""
    program = _installed()
    with tempfile.TemporaryDirectory() as name:
        folder, ports = Path(name), {f"{use}_port": free_port() for use in ("http", "grpc", "metrics")}
        model = {"name": "model", "implementation": "mlserver_runtime.Onnx"}
        (folder / "settings.json").write_bytes(orjson.dumps({"host": "127.0.0.1"} | ports | FASTEST))
        (folder / "model-settings.json").write_bytes(orjson.dumps(model))
        (folder / "model.onnx").write_bytes(onnx)
        np.save(folder / "calendar.npy", calendar)
        shutil.copy(HERE / "mlserver_runtime.py", folder)
        url = f"http://127.0.0.1:{ports['http_port']}/v2/models/model"
        with subprocess.Popen([program, "start", "."], cwd=folder, stdout=subprocess.DEVNULL) as process:
            try:
                wait_for(lambda: httpx.get(f"{url}/ready", trust_env=False).is_success, ignoring=httpx.TransportError)
                yield f"{url}/infer"
            finally:
                process.kill()


def infer_body(**tensors: np.ndarray) -> bytes:
    """Flat JSON tensors. Whole numbers have no decimals, and others at most four."""

    def described(name: str, values: np.ndarray) -> dict[str, object]:
        data = [int(value) if value == int(value) else round(value, 4) for value in values.ravel().tolist()]
        datatype = "INT64" if values.dtype.kind == "i" else "FP32"
        return {"name": name, "shape": values.shape, "datatype": datatype, "data": data}

    return orjson.dumps({"inputs": [described(*tensor) for tensor in tensors.items()]})


def _installed() -> Path:
    """With the onnxruntime that Kitecast has. After the first time, pip finds nothing to do."""
    if not (pip := ENVIRONMENT / "bin" / "pip").exists():
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
    wanted = ["-r", HERE / "mlserver.txt", f"onnxruntime=={onnxruntime.__version__}"]
    subprocess.run([pip, "install", "-qq", *wanted], check=True, stdout=sys.stderr)
    return ENVIRONMENT / "bin" / "mlserver"
