"""The network learns and draws on a device other than the CPU. Torch's `meta` device stands in for a GPU."""

import inspect

import numpy as np
import torch

from diffusion.stepwise.config import Config
from diffusion.stepwise.export import noise_kinds
from diffusion.stepwise.model.denoiser import Denoiser
from diffusion.stepwise.training.batches import Stays
from diffusion.stepwise.training.optimizer import Optimizer

META = torch.device("meta")


def test_the_loss_an_update_and_every_draw_run_on_another_device(untrained, cohort, like_a_gpu):
    network, schema, stays = untrained(cohort)
    batch = Stays(schema, stays.rows, stays.lengths, META).batch(np.arange(4))
    network.to(META)
    with like_a_gpu as gpu:
        optimizer = Optimizer(network, Config(), rows=100)
        loss = sum(example.loss.sum() for _, example in network.train().examples(batch, torch.Generator()))
        optimizer.step(optimizer.gradient(loss), rate=0.1, update=0)
        for _, example in network.eval().examples(batch, generator=None):
            if isinstance(example.part, Denoiser):
                example.part.correlate(*example.inputs)

        network.requires_grad_(False).freeze()
        chart = batch.current[:4]
        tokens, memory = chart[:, network.read_span], torch.zeros(4, sum(network.memory_sizes), device=META)
        inputs = {"tokens": tokens, "previous": tokens, "memory": memory}
        inputs["context"] = network.read(**inputs, noise=memory[:, :1])[1]
        inputs |= {"actions": chart[:, network.spans["action"]], "doses": chart[:, network.spans["dose"]]}
        assert set(noise_kinds(network)) == {"static", "first", "step", "dose", "outcome"}
        for name, kinds in noise_kinds(network).items():
            draw, inputs["noise"] = getattr(network, name), torch.zeros(4, len(kinds), device=META)
            assert draw(*(inputs[key] for key in inspect.signature(draw).parameters)).is_meta
    assert {"lstm", "grad", "erf"} <= gpu.on_device
