"""How much of what the network adds to each column's regression do held-out people confirm?"""

import numpy as np
import torch
from torch import Tensor

from diffusion.stepwise.model.heads import Part
from diffusion.stepwise.model.network import Network
from diffusion.stepwise.training.batches import Stays

_TRUSTS = (0.0, 0.3, 0.65, 1.0)
_WORST = 20.0  # nats: one wild value must not decide


@torch.no_grad()
def judge(network: Network, stays: Stays, held_out: np.ndarray, doubt: float) -> tuple[float, Tensor]:
    """The loss a row with the best trust for each column, and those trusts, part after part.

    A trust's gain over the regression alone counts less `doubt` standard errors.
    """
    losses: dict[Part, list[Tensor]] = {part: [] for part in network.parts()}  # each (trusts, stays, columns)
    generator = torch.Generator(network.end_log_odds.device).manual_seed(0)
    for batch in stays.once(held_out):
        for name, (part, inputs, outputs, targets, _) in network.eval().examples(batch, generator):
            alone = part.regression(inputs)
            by_row = torch.stack([part.loss(alone + trust * (outputs - alone), *targets) for trust in _TRUSTS])
            by_stay = by_row.new_zeros(len(_TRUSTS), batch.stays, by_row.shape[2])
            owners = batch.places[batch.rows(name)] % batch.stays
            losses[part].append(by_stay.index_add_(1, owners, by_row.clamp(max=_WORST)))
    by_stay = torch.cat([torch.cat(own, 1) for own in losses.values()], 2)
    gains = by_stay[0] - by_stay - 1e-4  # a column with nothing left to learn needs no network
    best = (gains.mean(1) - doubt * gains.std(1) / len(held_out) ** 0.5).argmax(0)
    loss = by_stay.sum(1).gather(0, best[None]).sum() / stays.lengths[held_out].sum()
    return float(loss), torch.tensor(_TRUSTS, device=best.device)[best]


def set_trust(network: Network, trusts: Tensor) -> None:
    parts = network.parts()
    for part, own in zip(parts, trusts.split([len(part.trust) for part in parts]), strict=True):
        part.trust.copy_(own * part.has_network)
        part.has_network = bool(part.trust.any())
