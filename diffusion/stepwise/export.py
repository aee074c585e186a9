"""From a trained network to what the simulator runs: ONNX graphs in a model file, or torch itself for calibration."""

import inspect
import io
import warnings
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from diffusion.schema import Schema
from diffusion.stepwise.config import Config
from diffusion.stepwise.model.network import Network
from healthgym_env.models import ModelFile
from healthgym_env.models.network_noise import LOGISTIC, NORMAL
from healthgym_env.models.stepwise import assemble
from healthgym_env.models.stepwise_simulator import StepwiseSimulator


def torch_simulator(network: Network, schema: Schema) -> StepwiseSimulator:
    """The simulator that users run, on the network as it is now."""

    def runner(method: Callable[..., Any]) -> Callable[..., list[np.ndarray]]:
        names = inspect.signature(method).parameters

        @torch.no_grad()
        def run(**inputs: np.ndarray) -> list[np.ndarray]:
            outputs = method(*(torch.from_numpy(inputs[name]).to(network.end_log_odds.device) for name in names))
            return [output.cpu().numpy() for output in (outputs if isinstance(outputs, tuple) else [outputs])]

        return run

    network.freeze()
    graphs = {name: runner(getattr(network, name)) for name in ("read", *noise_kinds(network))}
    return assemble(schema.task, _arrays(network, schema), graphs)


def export(network: Network, schema: Schema, config: Config, card: dict[str, Any]) -> ModelFile:
    network.cpu().freeze()
    spans, arrays = network.spans, _arrays(network, schema)
    initial = torch.tensor(schema.vocabulary.initial).expand(2, -1)
    tokens, memory = initial[:, network.read_span], torch.tensor(arrays["blank_memory"]).expand(2, -1)
    inputs = {"tokens": tokens, "previous": tokens, "memory": memory, "noise": torch.zeros(2, 1)}
    graphs = {"read": _graph(network, network.read, inputs, outputs=4)}
    inputs["context"] = network.read(**inputs)[1]
    inputs |= {"actions": initial[:, spans["action"]], "doses": initial[:, spans["dose"]]}
    for name, kinds in noise_kinds(network).items():
        graphs[name] = _graph(network, getattr(network, name), inputs | {"noise": torch.zeros(2, len(kinds))})
    return ModelFile(schema.task, "stepwise", msgspec.to_builtins(config), arrays, graphs, card)


def noise_kinds(network: Network) -> dict[str, np.ndarray]:
    """For each graph that draws. A graph that draws a row also gets the noise that may end the stay on it."""
    kinds = {name: block.noise_kinds for name, block in network.blocks.items()}
    kinds["returns"] = np.full(network.returns.numbers if network.returns else 0, NORMAL)
    for graph, names in (("first", ["first"]), ("step", ["treatment", "observed", "returns"])):
        kinds[graph] = np.concatenate([*(kinds.pop(name) for name in names if name in kinds), [LOGISTIC]])
    return kinds


def _arrays(network: Network, schema: Schema) -> dict[str, np.ndarray]:
    task, blocks = schema.task, network.blocks
    starts = {name: blocks[name].options.starts if name in blocks else np.zeros(0) for name in ("dose", "outcome")}
    outcomes = zip(schema.vocabulary.places[network.spans["outcome"]], starts["outcome"], strict=True)
    binary = [(place, start + 1) for place, start in outcomes if task.columns[place].type == "binary"]
    return {
        **{f"noise.{name}.kinds": kinds for name, kinds in noise_kinds(network).items()},
        **{f"vocabulary.{part}": getattr(schema.vocabulary, part) for part in ("sizes", "places", "firsts", "values")},
        "blank_chart": schema.vocabulary.blank_chart,
        "blank_memory": np.zeros(sum(network.memory_sizes), dtype=np.float32),
        "end_log_odds": network.end_log_odds.cpu().numpy().copy(),
        "outcome_options": np.array(binary, dtype=np.int64).reshape(-1, 2),
        "dose_options": np.array(starts["dose"], dtype=np.int64),
    }


class _Method(nn.Module):
    def __init__(self, network: Network, method: Callable[..., object]) -> None:
        super().__init__()
        self.network, self.method = network, method

    def forward(self, *inputs: Tensor) -> object:
        return self.method(*inputs)


def _graph(network: Network, method: Callable[..., object], inputs: dict[str, Tensor], outputs: int = 1) -> bytes:
    buffer, taken = io.BytesIO(), list(inspect.signature(method).parameters)
    names = [f"output{place}" for place in range(outputs)]
    with warnings.catch_warnings():
        # The tracing exporter takes under a second where its successor takes a minute. It is deprecated, so
        # pyproject.toml holds torch to the releases that are known to have it.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            _Method(network, method).eval(),
            tuple(inputs[name].clone() for name in taken),
            buffer,  # type: ignore[arg-type]
            input_names=taken,
            output_names=names,
            dynamic_axes={name: {0: "patients"} for name in (*taken, *names)},
            opset_version=18,
            dynamo=False,
        )
    return buffer.getvalue()
