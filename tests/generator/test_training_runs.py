import errno
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import diffusion
from diffusion import budget
from diffusion.stepwise.training import checkpoint
from diffusion.stepwise.training.optimizer import Optimizer
from healthgym_env import Notice
from healthgym_env.cli import main
from healthgym_env.models.stepwise import StepwiseModel


def test_a_time_budget_ends_on_the_clock_and_counts_its_updates(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(budget.time, "monotonic", lambda: now[0])
    minute = budget.Budget(minutes=1, progress=False)
    assert minute.reserve(0.25) == 15
    shares = []
    for share in minute.steps(default_updates=1):
        shares.append(share)
        now[0] += 9
    assert shares == pytest.approx([0, 0.2, 0.4, 0.6, 0.8])
    assert minute.reached == 5


def test_a_time_budget_also_ends_after_enough_updates():
    assert len(list(budget.Budget(minutes=60, progress=False).steps(1, enough=7))) == 7


def test_training_stops_once_held_out_people_gain_no_more(cohort, small):
    model = diffusion.fit(cohort.take(np.arange(60)), updates=5000, calibration_rounds=0, **small)
    assert model.card["updates"] < 2500
    assert model.card["stopped"].startswith("held-out people")


def test_no_epochs_mean_no_network_whatever_the_budget(cohort, small):
    model = diffusion.fit(cohort.take(np.arange(60)), updates=20, epochs=0, doubt=0, calibration_rounds=0, **small)
    assert model.card["updates"] == 0


def test_a_checkpoint_is_not_taken_up_after_other_pretraining(cohort, small, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_SECONDS", -1)
    settings = {"updates": 2, "checkpoint": tmp_path / "fit.checkpoint", **small}
    diffusion.fit(cohort.take(np.arange(40)), **settings)
    with pytest.warns(Notice, match="starts afresh"):
        diffusion.fit(cohort.take(np.arange(40)), pretrain=cohort.take(np.arange(40, 80)), **settings)


def test_a_timer_stops_before_a_turn_that_would_not_fit(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(budget.time, "monotonic", lambda: now[0])
    has_time = budget.Budget(minutes=1).timer(0.5)
    while has_time():
        now[0] += 8
    assert now[0] == 24


def test_a_full_disk_costs_the_checkpoint_and_not_the_fit(training_command, tmp_path, monkeypatch, capsys):
    def no_space(path, content):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(checkpoint, "_SECONDS", -1)
    monkeypatch.setattr(Path, "write_bytes", no_space)
    assert main([*training_command, "--updates", "5"]) == 0
    printed = capsys.readouterr()
    assert printed.err.count("checkpoint could not be written") == 1
    assert "5 updates. It stopped because " in printed.out
    assert {path.name for path in tmp_path.iterdir()} == {"ward.csv", "ward.toml", "ward.hgym"}


@pytest.mark.parametrize("updates", ["40", "60"])  # interrupted while cooling, and before that
def test_an_interrupted_fit_keeps_the_old_model_and_resumes_exactly(
    training_command, tmp_path, monkeypatch, capsys, updates
):
    command, out = [*training_command, "--updates", updates, "--set=doubt=0"], tmp_path / "ward.hgym"
    assert main(command) == 0
    whole = out.read_bytes()
    out.write_bytes(b"the old model")

    step = Optimizer.step

    def interrupt_at_30(self, gradient, rate, update):
        if update == 30:
            raise KeyboardInterrupt
        step(self, gradient, rate, update)

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "_SECONDS", -1)
        patch.setattr(Optimizer, "step", interrupt_at_30)
        assert main(command) == 130
    assert out.read_bytes() == b"the old model"

    assert main(command) == 0
    assert "Resuming from update 30" in capsys.readouterr().err
    assert out.read_bytes() == whole
    assert not list(tmp_path.glob("*.checkpoint"))


def test_two_processes_train_one_model(training_command, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    subprocess.run([*launch, "-m", "healthgym_env", *training_command, "--updates", "30"], check=True, timeout=300)
    shared = diffusion.load(tmp_path / "ward.hgym").card
    assert main([*training_command, "--updates", "0"]) == 0
    assert shared["updates"] == 30
    assert shared["held_out_loss"] < diffusion.load(tmp_path / "ward.hgym").card["held_out_loss"] - 0.5


def test_an_interrupted_sample_leaves_the_old_file_whole(saved, tmp_path, monkeypatch):
    def one_batch(self, patients, seed, static):
        yield next(batches(self, 5, seed, static))
        raise KeyboardInterrupt

    batches, out = StepwiseModel._batches, tmp_path / "out.csv"
    monkeypatch.setattr(StepwiseModel, "_batches", one_batch)
    out.write_text("old")
    assert main(["sample", str(saved), "--patients", "10", "--out", str(out)]) == 130
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.csv", "old")]


def test_an_input_is_never_overwritten(training_command, tmp_path, capsys):
    assert main([*training_command, "--out", str(tmp_path / "ward.csv")]) == 1
    assert "is also an input" in capsys.readouterr().err
