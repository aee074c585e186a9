"""The weights that calibration may turn, and how each one changes the likelihood of a stay."""

import numpy as np
import torch
from torch import Tensor, nn

from diffusion.stepwise.batches import Batch
from diffusion.stepwise.network import Network


class Knobs:
    """The hints' weights, then the biases of the output layers. All act directly on log-odds, locations and scales."""

    def __init__(self, network: Network) -> None:
        self._network, self._hints = network, network.history.hints
        self._readouts: list[tuple[nn.Linear, str]] = [(network.clinician, "action")] * bool(network.action_variables)
        columns = [np.full(readout.out_features, -1) for readout, _ in self._readouts]
        for group, block in network.blocks.items():
            for readout, owners in block.readouts if group != "dose" else ():
                self._readouts.append((readout, group))
                columns.append(block.span.start + owners)

        # Hints that read the same features form one dense piece of the sparse matrix.
        mask = self._hints.mask
        patterns, kinds = mask.unique(dim=1, return_inverse=True) if mask.numel() else (mask, mask)
        self._pieces = [(own.nonzero()[:, 0], (kinds == kind).nonzero()[:, 0]) for kind, own in enumerate(patterns.T)]
        places = [torch.cartesian_prod(*piece) for piece in self._pieces]
        features, outputs = torch.cat([mask.new_zeros(0, 2).long(), *places]).T
        self._places = features, outputs
        owners = np.concatenate([network.hint_columns[outputs.cpu().numpy()], *columns])
        self.count = len(owners)
        # The knobs of different columns act on different draws, so they can be solved for apart.
        self.groups = [torch.from_numpy(np.flatnonzero(owners == owner)).to(outputs) for owner in np.unique(owners)]

    def slopes(self, batch: Batch) -> Tensor:
        """The gradient of each stay's log-likelihood. (stays, knobs)"""
        seen: dict[nn.Module, tuple[Tensor, Tensor]] = {}

        def watch(module: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
            seen[module] = inputs[0], output.requires_grad_()

        modules = [self._hints, *(readout for readout, _ in self._readouts)]
        hooks = [module.register_forward_hook(watch) for module in modules]
        with torch.enable_grad():
            loss = torch.stack(list(self._network.losses(batch).values())).sum()
        for hook in hooks:
            hook.remove()
        of_hints, *of_readouts = torch.autograd.grad(
            loss, [seen[module][1] for module in modules], allow_unused=True, materialize_grads=True
        )
        inputs, of_hints = (part.unflatten(0, (-1, batch.stays)) for part in (seen[self._hints][0], of_hints))
        slopes = [
            torch.einsum("tsf,tso->sfo", inputs.index_select(2, features), of_hints.index_select(2, outputs)).flatten(1)
            for features, outputs in self._pieces
        ]
        for (_, group), part in zip(self._readouts, of_readouts, strict=True):
            slopes.append(part.new_zeros(batch.stays, part.shape[1]).index_add(0, batch.owners(group), part))
        return -torch.cat(slopes, 1)

    def turn(self, change: Tensor) -> None:
        """(knobs,)"""
        of_hints, *rest = change.split([len(self._places[0]), *(readout.out_features for readout, _ in self._readouts)])
        self._hints.weight[self._places] += of_hints
        for (readout, _), part in zip(self._readouts, rest, strict=True):
            readout.bias.add_(part)
