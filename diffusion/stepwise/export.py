"""From a trained network to a model file that runs without torch."""

import io
import warnings
from collections.abc import Callable

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from diffusion.stepwise.codebook import Codebook
from diffusion.stepwise.network import Network
from diffusion.stepwise.settings import Settings
from healthgym_env.models import ModelFile
from healthgym_env.models.network_noise import LOGISTIC


def export(network: Network, codebook: Codebook, settings: Settings) -> ModelFile:
    network = network.cpu().eval().requires_grad_(False)
    vocabulary, blocks = codebook.vocabulary, network.blocks
    kinds: dict[str, np.ndarray]
    kinds = {group: blocks[group].noise_kinds for group in ("static", "dose", "outcome") if group in blocks}
    stepped = [blocks[group].noise_kinds for group in ("treatment", "observed") if group in blocks]
    kinds["step"] = np.concatenate([*stepped, [LOGISTIC]])

    initial = torch.tensor(vocabulary.initial).expand(2, -1)
    tokens, memory = initial[:, vocabulary.history], torch.tensor(network.history.blank).expand(2, -1)
    reading = {"tokens": tokens.clone(), "previous": tokens.clone(), "memory": memory, "noise": torch.zeros(2, 1)}
    context = network.read(**reading)[1]
    inputs: dict[str, dict[str, Tensor]] = {
        "static": {},
        "step": {"previous": tokens, "context": context, "actions": initial[:, vocabulary.spans["action"]]},
        "dose": {
            "doses": initial[:, vocabulary.spans["dose"]],
            "context": context,
            "previous": tokens,
            "tokens": tokens,
        },
        "outcome": {"context": context},
    }
    graphs = {"read": _graph(network, network.read, reading, outputs=4)}
    arrays = {f"weights.{name}": weight.numpy() for name, weight in network.state_dict().items()}
    for name, own in kinds.items():
        graphs[name] = _graph(network, getattr(network, name), inputs[name] | {"noise": torch.zeros(2, len(own))})
        arrays[f"noise.{name}.kinds"] = own

    outcomes = (
        zip(blocks["outcome"].columns, blocks["outcome"].options.starts, strict=True) if "outcome" in blocks else ()
    )
    binary = [(codebook.task.index[c.variable.name], start + 1) for c, start in outcomes if c.variable.type == "binary"]
    arrays |= {f"vocabulary.{part}": getattr(vocabulary, part) for part in ("sizes", "places", "firsts", "values")}
    arrays |= {
        "blank_chart": codebook.blank_chart,
        "blank_memory": network.history.blank,
        "end_log_odds": network.end_log_odds.numpy().copy(),
        "outcome_options": np.array(binary, dtype=np.int64).reshape(-1, 2),
        "dose_options": blocks["dose"].options.starts if "dose" in blocks else np.zeros(0, dtype=np.int64),
    }
    return ModelFile(codebook.task, "stepwise", msgspec.to_builtins(settings), arrays, graphs)


class _Method(nn.Module):
    def __init__(self, network: Network, method: Callable[..., object]) -> None:
        super().__init__()
        self.network, self.method = network, method

    def forward(self, *inputs: Tensor) -> object:
        return self.method(*inputs)


def _graph(network: Network, method: Callable[..., object], inputs: dict[str, Tensor], outputs: int = 1) -> bytes:
    buffer, names = io.BytesIO(), [f"output{place}" for place in range(outputs)]
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but takes under a second where its successor takes a minute.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            _Method(network, method).eval(),
            tuple(example.clone() for example in inputs.values()),
            buffer,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=names,
            dynamic_axes={name: {0: "patients"} for name in (*inputs, *names)},
            opset_version=18,
            dynamo=False,
        )
    return buffer.getvalue()
