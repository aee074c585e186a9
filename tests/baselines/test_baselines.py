"""What holds of every baseline, on a table with everything that a task can have."""

from dataclasses import replace
from functools import cache

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch

import diffusion
from diffusion.baselines.bayes import evidence
from diffusion.baselines.chain import _context
from diffusion.baselines.columns import drawn_rows
from healthgym_env import HealthGymError, read_cohort
from healthgym_env.disclosure import MIN_PEOPLE
from healthgym_env.models import generator
from healthgym_env.simulation.hiv_reference import reference_cohort
from healthgym_env.tasks import Task, Variable

SMALL = {"unet": {"width": 8, "passes": 2}, "gan": {"width": 8}, "trees": {}, "bayes": {}}
EXTREME = 987.25  # the first patient's alone

every_kind = pytest.mark.parametrize("kind", SMALL)
chains = pytest.mark.parametrize("kind", ["trees", "bayes"])


def fit(cohort, kind, updates=3, seed=0, **settings):
    return diffusion.fit(cohort, seed, generator=kind, updates=updates, progress=False, **SMALL[kind] | settings)


@cache
def clinic():
    """Visits of people with two stays each. The marker persists, is higher in the south, and decides the outcome."""
    rng, stays = np.random.default_rng(0), 400
    lengths = rng.integers(1, 9, stays)
    stay = np.repeat(np.arange(stays), lengths)
    south, level = rng.random(stays) < 0.4, rng.normal(size=stays)
    marker = (50 + 10 * level + 20 * south)[stay] + rng.normal(size=len(stay))
    table = pd.DataFrame(
        {
            "id": stay,
            "person": stay // 2,
            "day": rng.integers(1, 30, len(stay)).cumsum(),
            "marker": np.where(stay < 2, EXTREME, marker.round(1)),
            "lab": np.where(rng.random(len(stay)) < 0.5, np.nan, rng.lognormal(size=len(stay)).round(2)),
            "dose": np.where(marker > 60, rng.integers(1, 9, len(stay)), 0),
            "site": np.where(np.arange(stays) < 2, "île", np.where(south, "south", "north"))[stay],
            "age": np.where(rng.random(stays) < 0.2, np.nan, rng.integers(20, 90, stays))[stay],
            "died": (level > 0.5).astype(int)[stay],
        }
    )
    table["given"] = table.groupby("id")["dose"].cumsum()
    variables = (
        Variable("marker", range=(0, 1000)),
        Variable("lab", range=(0, 100), default=1),
        Variable("dose", role="action", range=(0, 10), edges=(1, 5), doses=(0, 2, 6), blank="default"),
        Variable("given", role="co-treatment", range=(0, 100), total_of="dose"),
        Variable("site", "categorical", "static", labels=("north", "south", "île")),
        Variable("age", role="static", range=(18, 95)),
        Variable("died", "binary", "outcome"),
    )
    task = Task(
        name="clinic", id="id", person="person", time="day", step="visit", gap_range=(1, 30), horizon=8,
        variables=variables,
    )  # fmt: skip
    return read_cohort(table, task=task)


@cache
def flat(rows=600):
    x = np.random.default_rng(0).normal(size=(2, rows))
    table = pd.DataFrame({"id": range(rows), "a": x[0].round(2), "b": (x[0] + 0.3 * x[1]).round(2)})
    variables = (Variable("a", range=(-5, 5)), Variable("b", range=(-5, 5)))
    return read_cohort(table, task=Task(name="flat", id="id", horizon=1, variables=variables))


@cache
def trained(kind):
    return fit(clinic(), kind)


def correlation(a, b):
    return np.corrcoef(a, b)[0, 1]


@every_kind
def test_samples_obey_the_task(kind):
    sample = trained(kind).sample(300)
    assert sample.ids.tolist() == list(range(300)) and sample.lengths.max() <= 8
    assert np.array_equal(read_cohort(sample.to_frame(), task=sample.task).values, sample.values)
    later = sample.steps > 0
    unmeasured = np.flatnonzero(later & ~sample.measured("lab"))
    assert np.array_equal(sample.column("lab")[unmeasured], sample.column("lab")[unmeasured - 1])
    assert np.array_equal(sample.column("given")[sample.ends], np.bincount(sample.stays, sample.column("dose")))
    assert np.array_equal(sample.column("day gap") > 0, later)
    for name in ("site", "age", "died"):
        assert np.array_equal(sample.column(name), sample.column(name)[sample.starts][sample.stays])


@every_kind
def test_a_saved_model_gives_the_same_sample(kind, tmp_path):
    trained(kind).save(tmp_path / "model.hgym")
    loaded = diffusion.load(tmp_path / "model.hgym")
    assert np.array_equal(loaded.sample(30, seed=4).values, trained(kind).sample(30, seed=4).values)
    assert not np.array_equal(loaded.sample(30, seed=4).values, loaded.sample(30, seed=5).values)


@every_kind
def test_a_fit_repeats_and_leaves_the_global_generators_alone(kind):
    before = torch.get_rng_state(), np.random.get_bit_generator().state["state"]["pos"]
    again = fit(clinic(), kind)
    again.sample(2)
    assert all(np.array_equal(array, again.file.arrays[name]) for name, array in trained(kind).file.arrays.items())
    assert torch.equal(before[0], torch.get_rng_state())
    assert before[1] == np.random.get_bit_generator().state["state"]["pos"]


@every_kind
def test_an_extreme_patient_is_neither_stored_nor_sampled(kind):
    assert max(array.max(initial=0) for array in trained(kind).file.arrays.values()) < 200
    assert trained(kind).sample(2000).column("marker").max() < 200


@chains
def test_every_leaf_holds_enough_people_and_none_points_to_a_rare_level(kind):
    model, cohort = trained(kind), clinic()
    context = _context(cohort, model.classes, model.file.settings["lags"])
    assert sum(len(partition.splits) for partition in model.partitions) > 20
    for own, partition in zip(model.classes, model.partitions, strict=True):
        rows = drawn_rows(cohort, own.column.variable)
        pairs = np.unique([partition.leaves(context[rows]), cohort.people[cohort.stays[rows]]], axis=1)
        assert np.bincount(pairs[0], minlength=len(partition.shares)).min() >= MIN_PEOPLE
        if own.column.variable.name == "site":
            assert partition.shares[:, 2] == pytest.approx(2 / 400)


@chains
def test_a_chain_learns_what_independent_columns_lack(kind):
    def links(cohort):
        marker, later = cohort.column("marker").clip(max=100), np.flatnonzero(cohort.steps)
        persistence = correlation(marker[later], marker[later - 1])
        others = (cohort.column("site") == 1, cohort.column("died"), cohort.column("dose"))
        return [persistence, *(correlation(marker, other) for other in others)]

    sample = trained(kind).sample(2000)
    assert links(sample) == pytest.approx(links(clinic()), abs=0.2)
    assert links(fit(clinic(), kind, updates=0).sample(2000)) == pytest.approx([0] * 4, abs=0.06)
    assert sample.lengths.mean() == pytest.approx(clinic().lengths.mean(), rel=0.1)
    assert sample.measured("age").mean() == pytest.approx(clinic().measured("age").mean(), abs=0.05)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("unet", {"updates": 200, "batch": 64, "passes": 20, "width": 16, "learning_rate": 0.02, "levels": 200}),
        ("gan", {"updates": 400, "width": 32}),
        ("trees", {}),
        ("bayes", {}),
    ],
)
def test_a_flat_table_is_learned(kind, settings):
    def error(cohort):
        return abs(correlation(*cohort.values[:, :2].T) - correlation(*flat().values[:, :2].T))

    learned, untrained = (fit(flat(), kind, **chosen).sample(600) for chosen in (settings, settings | {"updates": 0}))
    assert error(learned) < error(untrained) / 2


def test_padding_marks_the_end_of_a_stay():
    grid, cohort = trained("unet").grid, clinic()
    matrices = grid.encode(cohort, np.arange(len(cohort)), 8)
    noisy = matrices + np.random.default_rng(0).normal(0, 0.05, matrices.shape)
    assert np.array_equal(grid.lengths(noisy), cohort.lengths)
    decoded = grid.decode(matrices, cohort.lengths)
    found = {column.variable.name: values for column, values in zip(grid.schema.columns, decoded.T, strict=True)}
    assert np.array_equal(found["site"], cohort.column("site"))
    assert np.array_equal(found["dose"], np.array([0, 2, 6])[cohort.actions])
    assert np.median(np.abs(found["marker"] - cohort.column("marker"))) < 0.1


def test_padding_is_marked_in_a_table_of_numbers_alone():
    table = clinic().to_frame().assign(t=clinic().steps)[["id", "t", "marker"]]
    task = Task(name="numbers", id="id", time="t", horizon=8, variables=(Variable("marker", range=(0, 1000)),))
    cohort = read_cohort(table, task=task)
    grid = fit(cohort, "unet").grid
    assert np.array_equal(grid.lengths(grid.encode(cohort, np.arange(len(cohort)), 8)), cohort.lengths)


def test_the_evidence_is_the_dirichlet_multinomials():
    # One cell sees 0, 0, 1, with chances 1/2, 3/4 and 1/6; the other sees 1, with chance 1/2.
    assert evidence(np.array([0, 0, 0, 1]), np.array([0, 0, 1, 1])) == pytest.approx(np.log(1 / 32))


@chains
def test_a_spent_time_budget_still_gives_a_model(kind):
    sample = diffusion.fit(flat(), generator=kind, minutes=1e-9, progress=False).sample(500)
    assert correlation(sample.column("a"), sample.column("b")) > 0.7


def test_a_subgroup():
    sample = trained("trees").sample(50, static={"site": "south", "age": (60, 90)})
    assert len(sample) == 50 and (sample.column("site") == 1).all() and sample.column("age").min() >= 60
    assert (trained("trees").sample(5, static={"age": 44}).column("age") == 44).all()
    with pytest.raises(HealthGymError, match="wider subgroup"):
        trained("trees").sample(5, static={"age": (0, 1)})


@every_kind
def test_it_is_replayed_but_does_not_respond(kind):
    model = fit(reference_cohort(40, 0), kind, updates=0)
    env = gym.make("HealthGym-HIV-Replay-v0", model=model, patients=3)
    env.reset(seed=0)
    assert np.isfinite(env.step(0)[1])
    with pytest.raises(HealthGymError, match="cannot respond to actions"):
        gym.make("HealthGym-HIV-v0", model=model)


@every_kind
def test_an_unknown_setting_is_named(kind):
    with pytest.raises(HealthGymError, match=r"`depth`.*The settings are"):
        fit(flat(), kind, depth=3)


@pytest.mark.parametrize(
    ("settings", "message"), [({"preset": "icu"}, "no preset 'icu'"), ({"lengths": (4, 2, 1)}, "room for 4")]
)
def test_settings_that_do_not_fit(settings, message):
    with pytest.raises(HealthGymError, match=message):
        fit(clinic(), "unet", **settings)


def restored(kind, arrays=None, settings=None):
    file = trained(kind).file
    arrays = {name: array for name, array in (file.arrays | (arrays or {})).items() if array is not None}
    return generator(kind).restore(replace(file, arrays=arrays, settings=file.settings | (settings or {})))


@pytest.mark.parametrize("kind", ["unet", "gan", "trees"])
def test_every_kind_of_damaged_array_is_refused(kind):
    names = {name.split(".")[0]: name for name in trained(kind).file.arrays if not name.endswith("length")}
    for name in [*names.values(), "values.length", "shares.length"]:
        array = trained(kind).file.arrays[name]
        spoilt = [array[None], array.astype(np.int8), np.concatenate([array, array])]
        spoilt += [np.full_like(array, np.nan)] if array.dtype.kind == "f" else []
        spoilt += [] if name.startswith("values") else [None]
        for damage in spoilt:
            with pytest.raises(HealthGymError, match="damaged"):
                restored(kind, {name: damage})


@pytest.mark.parametrize("split", [[0, 99, -1, 0], [10**6, 0, -1, -2], [-1, 0, -1, -2], [0, 0, -1, -3], [0, 0, 1, -1]])
def test_a_tree_with_a_cycle_or_a_stray_index_is_refused(split):
    tree = {"splits.end": np.array([split], dtype=np.int32), "leaves.end": np.full((2, 2), 0.5, dtype=np.float32)}
    with pytest.raises(HealthGymError, match=r"splits\.end"):
        restored("trees", tree)


@pytest.mark.parametrize(
    ("kind", "arrays", "settings"),
    [
        ("unet", {}, {"width": 10**9}),
        ("unet", {}, {"width": 1024}),
        ("unet", {}, {"levels": 10**12}),
        ("unet", {}, {"lengths": [10_000, 1, 1], "width": 1024}),
        ("unet", {}, {"lengths": [8, 9, 1]}),
        ("gan", {}, {"width": "wide"}),
        ("gan", {"values.length": np.array([1e12]), "shares.length": np.ones(1)}, {}),
        ("trees", {}, {"lags": 10**9}),
        ("bayes", {}, {"classes": 2}),
    ],
)
def test_absurd_settings_in_a_file_are_refused(kind, arrays, settings):
    with pytest.raises(HealthGymError):
        restored(kind, arrays, settings)


def test_weights_that_overflow_are_refused():
    huge = {name: array * 1e30 for name, array in trained("unet").file.arrays.items() if name.startswith("network")}
    with pytest.raises(HealthGymError, match="overflows"):
        restored("unet", huge).sample(2)
