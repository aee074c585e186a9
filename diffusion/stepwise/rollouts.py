"""The network's own patients, as tokens, for tuning it before it is exported."""

import numpy as np
import torch
from torch import Tensor

from diffusion.stepwise.batches import Stays
from diffusion.stepwise.codebook import Codebook
from diffusion.stepwise.network import Network


@torch.no_grad()
def roll_out(network: Network, codebook: Codebook, count: int, generator: torch.Generator) -> Stays:
    """Stays under the network's clinician. Doses within a bin are not drawn: nothing else depends on them."""
    vocabulary, spans, device = codebook.vocabulary, network.spans, generator.device
    lagged = torch.tensor([column.variable.is_lagged for column in codebook.columns], device=device)

    def uniform(*shape: int) -> Tensor:
        return torch.rand(shape, generator=generator, device=device).clamp_(min=1e-7)

    def noise(rows: int, *groups: str) -> Tensor:
        parts = [uniform(rows, 0)]
        for block in (network.blocks[group] for group in groups if group in network.blocks):
            parts += [
                -(-uniform(rows, block.options.count).log()).log(),
                uniform(rows, len(block.numeric)).clamp_(max=1 - 1e-7),
            ]
            parts[-1] = torch.special.ndtri(parts[-1])
        return torch.cat(parts, 1)

    network.eval()
    initial = torch.tensor(vocabulary.initial, device=device)
    tokens = initial[vocabulary.history].repeat(count, 1)
    if "static" in network.blocks:
        tokens[:, spans["static"]] = network.static(noise(count, "static"))
    memory = torch.tensor(network.history.blank, device=device).expand(count, -1)
    memory, context, _, _ = network.read(tokens, tokens, memory, uniform(count, 1))
    previous, tokens = (
        tokens,
        network.step(tokens, context, tokens[:, spans["action"]], noise(count, "treatment", "observed")),
    )

    places, outcomes = torch.arange(count, device=device), initial[spans["outcome"]].repeat(count, 1)
    rows, owners = [], []
    for step, log_odds in enumerate(network.end_log_odds):
        certain = 1e3 * (step + 1 == len(network.end_log_odds))
        memory, context, last, probs = network.read(
            tokens, previous, memory, uniform(len(places), 1).logit() + log_odds + certain
        )
        actions = network.action_tokens.T[torch.multinomial(probs, 1, generator=generator)[:, 0]].long()
        following = network.step(tokens, context, actions, noise(len(places), "treatment", "observed"))
        rows.append(torch.where(lagged[vocabulary.history], following, tokens).int())
        owners.append(places)
        if "outcome" in network.blocks and last.any():
            outcomes[places[last]] = network.outcome(context[last], noise(int(last.sum()), "outcome"))
        previous, tokens, memory, places = tokens[~last], following[~last], memory[~last], places[~last]
        if not len(places):
            break

    stays, order = torch.cat(owners).sort(stable=True)
    table = torch.cat(
        [torch.cat(rows)[order], initial[spans["dose"]].expand(len(stays), -1).int(), outcomes[stays].int()], 1
    )
    return Stays(codebook, table.cpu().numpy(), np.bincount(stays.cpu().numpy()))
