"""Run a model file's ONNX graphs, which may come from a stranger."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import onnxruntime
from google.protobuf.message import DecodeError

from healthgym_env.errors import HealthGymError

# Arithmetic only: nothing that loops, branches, holds a subgraph or reaches outside the graph.
OPERATORS = frozenset(
    "Abs Add And ArgMax Asinh Cast Clip Concat Constant Div Equal Erf Exp Floor Gather "  # noqa: SIM905
    "GatherElements Gemm Greater GreaterOrEqual Hardmax Identity LSTM Less Log MatMul Max Min Mul Neg Not Reciprocal "
    "Relu Reshape Sigmoid Sign Sinh Slice Softmax Sqrt Split Squeeze Sub Tanh Unsqueeze Where".split()
)
_THREAD_ROWS = 384  # above half of a sampling batch, since those have a thread each already


class Graph:
    """A checked graph. Its sessions open on first use in each process, since they cannot be copied or forked."""

    def __init__(self, content: bytes, source: str, lone: bool = False) -> None:
        """A `lone` graph is tuned for, and takes only, one patient at a time."""
        self._content, self._source, self._lone = content, source, lone
        self._sessions: dict[int, onnxruntime.InferenceSession] = {}
        self._inputs, self._outputs = self._check()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_sessions": {}}

    def __call__(self, **inputs: np.ndarray) -> list[np.ndarray]:
        """The graph's outputs. Inputs that it does not use are left out. A large batch is shared by two threads."""
        try:
            run, feed = self._session().run, {name: inputs[name] for name in self._inputs}
            half = len(inputs["noise"]) // 2
            if half < _THREAD_ROWS:
                return run(self._outputs, feed)
            with ThreadPoolExecutor(1) as pool:
                second = pool.submit(run, self._outputs, {name: array[half:] for name, array in feed.items()})
                first = run(self._outputs, {name: array[:half] for name, array in feed.items()})
                return [np.concatenate(parts) for parts in zip(first, second.result(), strict=True)]
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise HealthGymError(f"{self._source}: is damaged ({error}).") from None

    def then(self, second: Graph, **renamed: str) -> Graph:
        """Both graphs as a lone one with the outputs of both, since a call costs as much as dozens of nodes.

        The second takes the first's output as `tokens`. Inputs of one name are shared, unless they are `renamed`.
        """
        model, other = (_onnx_messages().ModelProto.FromString(part._content) for part in (self, second))
        names = {name: name for name in ("", *second._inputs)} | renamed | {"tokens": self._outputs[0]}

        def rename(name: str) -> str:
            return names.get(name, f"then {name}")

        for place, node in enumerate(other.graph.node):
            node.name = f"then {place}"  # ONNX Runtime names a fused node after its parts, and refuses twins
            node.input[:], node.output[:] = map(rename, node.input), map(rename, node.output)
        for entry in (*other.graph.initializer, *other.graph.input, *other.graph.output):
            entry.name = rename(entry.name)
        model.graph.node.extend(other.graph.node)
        model.graph.initializer.extend(other.graph.initializer)
        model.graph.input.extend(e for e in other.graph.input if e.name not in (*self._inputs, *self._outputs))
        model.graph.output.extend(other.graph.output)
        return Graph(model.SerializeToString(), self._source, lone=True)

    def _session(self) -> onnxruntime.InferenceSession:
        key = os.getpid()
        if key not in self._sessions:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = options.inter_op_num_threads = 1
            options.log_severity_level = 4
            if self._lone:
                options.add_free_dimension_override_by_name("patients", 1)
                options.enable_mem_reuse = False
            options.add_session_config_entry("session.load_model_format", "ONNX")
            self._sessions[key] = onnxruntime.InferenceSession(self._content, options, ["CPUExecutionProvider"])
        return self._sessions[key]

    def _check(self) -> tuple[list[str], list[str]]:
        """Refuse anything but plain arithmetic on inline weights, and give the names of the inputs and outputs."""
        onnx = _onnx_messages()
        try:
            model = onnx.ModelProto.FromString(self._content)
        except DecodeError:
            raise HealthGymError(f"{self._source}: is damaged (a graph cannot be read).") from None
        graph = model.graph
        if refused := {str(node.op_type) for node in graph.node if node.op_type not in OPERATORS or node.domain}:
            raise HealthGymError(f"{self._source}: uses operators that are not allowed: {sorted(refused)}.")
        attributes = [attribute for node in graph.node for attribute in node.attribute]
        kinds = onnx.AttributeProto
        plain = (kinds.FLOAT, kinds.INT, kinds.INTS, kinds.TENSOR)
        tensors = [*graph.initializer, *(attribute.t for attribute in attributes)]
        if (
            model.functions
            or graph.sparse_initializer
            or any(attribute.type not in plain or attribute.HasField("sparse_tensor") for attribute in attributes)
            or any(tensor.external_data or tensor.data_location for tensor in tensors)
        ):
            raise HealthGymError(f"{self._source}: a graph holds functions or refers to outside data; it is refused.")
        return [entry.name for entry in graph.input], [entry.name for entry in graph.output]


@cache
def _onnx_messages() -> ModuleType:
    """ONNX's protobuf classes alone. `import onnx` takes longer than all the rest of `gym.make`."""
    package = find_spec("onnx")
    assert package and package.origin
    spec = spec_from_file_location("onnx.onnx_ml_pb2", Path(package.origin).with_name("onnx_ml_pb2.py"))
    assert spec and spec.loader
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
