"""Runs inside MLServer: a Kitecast model file, with Kitecast's session options and no checks at all."""

import numpy as np
import onnxruntime
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceRequest, InferenceResponse

OUTPUTS = ["forecast", "quantiles"]


class Onnx(MLModel):
    async def load(self) -> bool:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession("model.onnx", options, providers=["CPUExecutionProvider"])
        self._calendar = np.load("calendar.npy")[None]
        self._steps = next(node.shape[1] for node in self._session.get_inputs() if node.name == "calendar")
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        feed = {tensor.name: NumpyCodec.decode_input(tensor) for tensor in payload.inputs}
        if "first" in feed:
            first = feed.pop("first").item()
            feed["calendar"] = self._calendar[:, first : first + self._steps]
        results = zip(OUTPUTS, self._session.run(OUTPUTS, feed), strict=True)
        return InferenceResponse(model_name=self.name, outputs=[NumpyCodec.encode_output(*one) for one in results])
