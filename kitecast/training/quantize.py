"""Storing a model file's weights in 8 bits.

Activations stay in float32. onnxruntime's dynamic quantisation scales them by their range over the batch, which would
make one series' forecast depend on the others in the call.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper

WEIGHT_INPUTS = {"MatMul": (1,), "Gemm": (1,), "Conv": (1,), "LSTM": (1, 2), "GRU": (1, 2)}
SMALLEST_MATRIX = 1024


def quantize(file: bytes) -> bytes:
    model = onnx.load_from_string(file)
    graph = model.graph
    weights = {node.input[index] for node in graph.node for index in WEIGHT_INPUTS.get(node.op_type, ())}
    for tensor in [tensor for tensor in graph.initializer if tensor.name in weights]:
        values, name = numpy_helper.to_array(tensor), tensor.name
        if values.size < SMALLEST_MATRIX:
            continue
        scale = np.abs(values).max(axis=-1, keepdims=True).clip(min=1e-12) / np.float32(127)
        tensor.CopyFrom(numpy_helper.from_array(np.round(values / scale).astype(np.int8), f"{name}.int8"))
        graph.initializer.append(numpy_helper.from_array(scale, f"{name}.scale"))
        # onnxruntime folds these two when it loads the file, so serving is as fast as before.
        graph.node.insert(0, helper.make_node("Mul", [f"{name}.float", f"{name}.scale"], [name]))
        graph.node.insert(0, helper.make_node("Cast", [f"{name}.int8"], [f"{name}.float"], to=onnx.TensorProto.FLOAT))
    return bytes(model.SerializeToString())


def is_quantized(file: bytes) -> bool:
    return any(tensor.name.endswith(".int8") for tensor in onnx.load_from_string(file).graph.initializer)
