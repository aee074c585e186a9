"""Fit every head's regression to convergence, and the copulas' correlations, with the network held still."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from diffusion.stepwise.model.denoiser import Denoiser
from diffusion.stepwise.model.heads import Example, Head, Part
from diffusion.stepwise.model.network import ONCE, Network
from diffusion.stepwise.training.batches import Stays

_MOST_CELLS = 12_000_000  # of a part's features and outputs. A larger one gets a start, and gradient descent ends it
_START = 4  # such a start takes one in this many of the cells, and of the steps
_MOST_STAYS, _MOST_ROWS = 25_000, 300_000
_FREEDOM = 3  # of the prior, Student's t: its tails let a slope grow where one column nearly fixes another
_Part = TypeVar("_Part", bound=Part)


@torch.no_grad()
def fit_regressions(
    network: Network, stays: Stays, chosen: np.ndarray, steps: int, has_time: Callable[[], bool], is_start: bool
) -> None:
    """On the `chosen` stays. Unless this `is_start`, only the parts that can hold all their rows are fitted."""
    some = chosen[:: 1 + int(len(chosen) / min(_MOST_STAYS, _MOST_ROWS / stays.lengths.mean()))]
    if len(some) < len(chosen) and not is_start:
        return
    for head, example, is_whole in _gather(network, stays, some, [p for p in network.parts() if isinstance(p, Head)]):
        if steps and len(example.outputs) and (is_whole or is_start):
            regress(head, example, steps if is_whole else 1 + steps // _START, has_time)
    # A denoiser that has learned the rest from the old correlations keeps them.
    copulas = [part for part in network.parts() if isinstance(part, Denoiser) and (is_start or not part.has_network)]
    for copula, example, _ in _gather(network, stays, some, copulas):
        copula.correlate(*example.inputs)


def regress(head: Head, example: Example, steps: int, has_time: Callable[[], bool]) -> None:
    """Move the intercepts and slopes to the mode of their posterior, by L-BFGS."""
    # Centred features, and steps that are scaled by the curvature, save most of the iterations.
    tiles, prior = head.tiles, head.intercept_prior
    means = [tile.pick(example.inputs[tile.source]).mean(0) for tile in tiles]
    features = [tile.pick(example.inputs[tile.source]) - mean for tile, mean in zip(tiles, means, strict=True)]
    curvature = torch.func.grad(lambda own: head.smooth_loss(own, *example.targets).sum())(example.outputs).square()
    scales = [
        (1 + tile.prior.square() * (own.square().T @ curvature[:, tile.outputs])).rsqrt() * (prior[tile.outputs] > 0)
        for tile, own in zip(tiles, features, strict=True)
    ] + [prior * (1 + prior.square() * curvature.sum(0)).rsqrt()]
    changes = [torch.zeros_like(scale, requires_grad=True) for scale in scales]

    def objective() -> Tensor:
        *slopes, intercept = (change * scale for change, scale in zip(changes, scales, strict=True))
        shifts = (own @ (tile.prior * slope) for tile, own, slope in zip(tiles, features, slopes, strict=True))
        loss = head.smooth_loss(example.outputs + intercept + head.widen(shifts), *example.targets).double().sum()
        for tile, slope in zip(tiles, slopes, strict=True):
            loss = loss + (_FREEDOM + 1) / 2 * ((tile.fitted + slope).square() / _FREEDOM).log1p().sum()
        loss = loss + ((head.intercept + intercept) * (prior > 0) / prior.clamp(min=0.1)).square().sum() / 2
        optimizer.zero_grad()
        (loss * has_time()).backward(inputs=changes)  # a zero gradient ends the search
        return loss

    optimizer = torch.optim.LBFGS(
        changes,
        max_iter=steps,
        tolerance_grad=0.01,
        tolerance_change=1e-4,
        history_size=10,
        line_search_fn="strong_wolfe",
    )
    optimizer.step(objective)
    head.intercept.add_(changes[-1] * scales[-1])
    for tile, mean, change, scale in zip(tiles, means, changes, scales, strict=False):
        tile.fitted.add_(change * scale)
        head.intercept[tile.outputs] -= mean @ (tile.prior * change * scale)


def _gather(
    network: Network, stays: Stays, chosen: np.ndarray, parts: list[_Part]
) -> Iterator[tuple[_Part, Example, bool]]:
    """Each part's examples as one, and whether that is all. If not, each batch gives some: their lengths differ."""
    found: dict[Part, list[Example]] = {part: [] for part in parts}
    strides, rows = {}, int(stays.lengths[chosen].sum())
    for place, batch in enumerate(stays.once(chosen) if parts else ()):
        for name, example in network.eval().examples(batch, generator=None):
            cells = (len(chosen) if name in ONCE else rows) * (example.outputs.shape[1] + example.inputs[0].shape[1])
            stride = strides[example.part] = 1 if cells < _MOST_CELLS else _START * cells // _MOST_CELLS
            if example.part in found:  # joining makes a copy, which frees the rest of the batch
                found[example.part].append(_joined([example], slice(place % stride, None, stride)))
    for part in parts:
        yield part, _joined(found.pop(part), slice(None)), strides[part] == 1


def _joined(examples: list[Example], rows: slice) -> Example:
    parts, inputs, outputs, targets, losses = zip(*examples, strict=True)

    def join(tensors: tuple[Tensor, ...]) -> Tensor:
        return torch.cat([tensor[rows] for tensor in tensors])

    inputs, targets = (tuple(map(join, zip(*own, strict=True))) for own in (inputs, targets))
    return Example(parts[0], inputs, join(outputs), targets, join(losses))
