"""An ONNX graph whose products with weights are made in 8 bits, just as `encoders.int8` makes them."""

from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from imfl_pl.encoders import int8

_CONTRIBUTED = "com.microsoft"  # onnxruntime's own operators


def in_8_bits(model: onnx.ModelProto) -> onnx.ModelProto:
    """Give a copy of the graph in which each product with a matrix of weights is made in 8 bits."""
    built = _Builder()
    weights = {one.name: one for one in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "MatMul" and node.input[1] in weights and len(weights[node.input[1]].dims) == 2:
            built.multiply(node.input[0], weights[node.input[1]], node.output[0])
        else:
            built.nodes.append(node)
    used = {name for node in built.nodes for name in node.input}
    kept = [one for name, one in (weights | built.constants).items() if name in used]
    old = model.graph
    graph = helper.make_graph(built.nodes, old.name, old.input, old.output, kept, value_info=old.value_info)
    opsets = [*model.opset_import, helper.make_opsetid(_CONTRIBUTED, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=model.ir_version)


class _Builder:
    """Gathers the nodes and the constants of the new graph."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, onnx.TensorProto] = {}
        self._inputs: dict[str, tuple[str, str]] = {}  # attention's three products share one

    def multiply(self, inputs: str, weight: onnx.TensorProto, outputs: str) -> None:
        matrix = torch.tensor(numpy_helper.to_array(weight).T)
        rotation = int8.rotation(matrix)
        whole, scales = int8.rounded(matrix, rotation, int8.MOST_WEIGHT)
        if inputs not in self._inputs:
            self._inputs[inputs] = self._rounded(inputs, rotation.numpy())
        rounded, token_scales = self._inputs[inputs]
        factors = (rounded, whole.T.to(torch.int8).numpy(), np.float32(1), scales[:, 0].numpy(), np.uint8(int8.ZERO))
        product = self._node("MatMulIntegerToFloat", *factors, domain=_CONTRIBUTED)
        self.nodes.append(helper.make_node("Mul", [product, token_scales], [outputs]))

    def _rounded(self, inputs: str, rotation: np.ndarray) -> tuple[str, str]:
        node = self._node
        blocks = node("Reshape", inputs, np.array([-1, len(rotation)], np.int64))
        turned = node("Reshape", node("MatMul", blocks, rotation), node("Shape", inputs))
        largest = node("ReduceMax", node("Abs", turned), np.array([-1], np.int64))
        scales = node("Div", node("Max", largest, np.float32(int8.LEAST_SIZE)), np.float32(int8.MOST_INPUT))
        return node("QuantizeLinear", node("Div", turned, scales), np.float32(1), np.uint8(int8.ZERO)), scales

    def _node(self, operator: str, *inputs: Any, domain: str | None = None) -> str:
        names = [one if isinstance(one, str) else self._constant(one) for one in inputs]
        output = f"int8_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], domain=domain))
        return output

    def _constant(self, value: Any) -> str:
        name = f"int8_constant_{len(self.constants)}"
        self.constants[name] = numpy_helper.from_array(np.asarray(value), name)
        return name
