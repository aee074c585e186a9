import json
import subprocess
import sys
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from evaluation.ope import ward
from evaluation.policies import PolicyComparison, compare_policies, comparison
from evaluation.policies.heatmaps import draw_heatmaps
from healthgym_env import HealthGymError, Notice, rollout
from healthgym_env.offline import transitions
from healthgym_env.simulation.hiv_reference import reference_cohort
from healthgym_env.tasks import Variable

REAL = ward.log(2000, seed=0)


def compare(synthetic, real=REAL, **settings):
    return compare_policies(real, synthetic, **{"reward": ward.reward} | settings)


def test_a_second_sample_agrees_and_the_control_does_not():
    found = compare(ward.log(2000, seed=1))
    assert found.ratio <= 1.25 < found.control_ratio
    assert (found.passed, found.verdict, found.seeds, found.stays) == (True, "agree", 10, 800)
    assert max(found.value["shuffled"].mean(), found.clinician_value) < found.value["synthetic"].mean() - 0.5


def test_data_in_which_the_treatment_works_backwards_differs():
    wrong = ward.log(2000, seed=1)
    wrong.values[:, 1] = 1 - wrong.values[:, 1]
    found = compare(wrong)
    assert (found.passed, found.verdict) == (False, "differ") and "differ" in found.summary
    assert found.value_gap["synthetic"].mean() > 3 * found.value_gap["real"].mean()


def test_where_the_control_passes_too_the_output_says_that_it_tells_nothing():
    noise = np.random.default_rng(0)
    found = compare(ward.log(2000, seed=1), reward=lambda row, action, *_: noise.normal(size=len(action)))
    assert max(found.ratio, found.control_ratio) <= 1.25
    assert (found.passed, found.verdict) == (None, "uninformative") and "tells nothing" in str(found)


def result(actions, values=(1, 2, 4, 0)):
    actions = np.array(actions)
    return PolicyComparison.of(
        ward.TASK,
        "tabular",
        20,
        actions[0, 0],
        actions,
        np.tile(values, (len(actions), 1)),
        clinician_value=0.0,
        value_method="",
    )


def test_the_figures_of_a_worked_case():
    found = result([[[0, 0, 0, 0], [1, 0, 0, 0], [0, 1, 0, 0], [1, 1, 1, 1]]])
    means = {
        name: {key: cell["mean"] for key, cell in part.items()}
        for name, part in found.to_dict().items()
        if isinstance(part, dict) and name != "heatmaps"
    }
    assert means["disagreement"] == {"real": 0.25, "synthetic": 0.375, "shuffled": 1}
    assert means["agreement"] == {"real": 0.75, "synthetic": 0.625, "shuffled": 0}
    assert means["heatmap_distance"] == {"real": 0.25, "synthetic": 0.125, "shuffled": 1}
    assert means["value_gap"] == {"real": 1, "synthetic": 2.5, "shuffled": 1}
    assert means["value"] == {"real": 1.5, "synthetic": 4, "shuffled": 0, "clinician": 0}
    assert (found.ratio, found.control_ratio, found.passed) == (1.5, 4, False)


def test_a_failure_that_one_seed_in_three_causes_is_neither_a_pass_nor_a_failure():
    calm, wild = [[0, 0], [0, 0], [0, 0], [1, 1]], [[0, 0], [0, 0], [1, 1], [1, 1]]
    found = result([calm, calm, wild])
    assert found.passed is None and "within the noise" in found.summary
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["ratio"] is None


def test_the_real_samples_share_no_person_and_all_agents_get_equally_many_stays():
    real = replace(REAL, persons=np.arange(len(REAL)) // 3)
    logs = transitions(real, ward.reward), transitions(ward.log(500), ward.reward)
    samples = [experience for experience, _ in comparison._samples(*logs, 300, np.random.default_rng(0))]
    first, second, synthetic, control = stays = [np.unique(s.log.cohort.stays[s.rows]) for s in samples]
    assert [len(part) for part in stays] == [300] * 4 and samples[2].log is logs[1] and synthetic.max() < 500
    assert not set(real.persons[first]) & set(real.persons[second]) and (control == second).all()
    assert sorted(samples[3].rewards) == sorted(samples[1].rewards) != list(samples[1].rewards)
    assert (samples[3].rewards != samples[1].rewards).mean() > 0.5


def test_a_holdout_is_what_the_agents_act_on_and_leaves_all_real_stays_for_training():
    found = compare(REAL, holdout=ward.log(100, chances=(1, 1, 1)), seeds=1)
    assert found.stays == 1000 and found.heatmaps["clinicians"].tolist() == [0, 1]


def test_large_cohorts_are_sampled_down(monkeypatch):
    monkeypatch.setattr(comparison, "MAX_ROWS", len(REAL.values) // 4)
    assert compare(REAL, seeds=1).stays == pytest.approx(250, abs=5)


def test_values_come_from_the_environment_with_the_given_reward(monkeypatch):
    monkeypatch.setattr(comparison, "ROLLOUT_PATIENTS", 20)
    env, real = "HealthGym-HIV-Reference-v0", reference_cohort(60, seed=0)
    found = compare_policies(real, real, env=env, seeds=1)
    assert found.clinician_value == rollout("clinician", env, 20, comparison.ROLLOUT_SEED).value.mean
    constant = compare_policies(real, real, env=env, seeds=1, history=2, reward=lambda *_: 1.0)
    assert constant.value["synthetic"].tolist() == [59]


def test_it_repeats_and_saves(tmp_path):
    found = compare(REAL, seeds=2)
    found.save(tmp_path / "new")
    assert json.loads((tmp_path / "new/policies.json").read_text(encoding="utf-8")) == compare(REAL, seeds=2).to_dict()
    assert (tmp_path / "new/heatmaps.png").read_bytes().startswith(b"\x89PNG")
    assert found.to_dict() != compare(REAL, seeds=2, seed=1).to_dict()


def test_stays_of_one_row_are_counted_and_left_out():
    lengths = np.concatenate([REAL.lengths[:-1], np.ones(REAL.lengths[-1], dtype=int)])
    ragged = replace(REAL, lengths=lengths, ids=np.arange(len(lengths)))
    with pytest.warns(Notice, match="one row"):
        assert compare(ragged, real=ragged, seeds=1).stays == pytest.approx(800, abs=3)


def test_it_says_why_it_cannot_run():
    no_action = msgspec.structs.replace(
        ward.TASK, variables=[msgspec.structs.replace(v, role="observed") for v in ward.TASK.variables]
    )
    passive = replace(REAL, task=no_action)
    for message, settings in {
        "30 real people": {"real": ward.log(30), "synthetic": REAL},
        "learn from 5 stays": {"synthetic": ward.log(5)},
        "names no reward": {"synthetic": REAL, "reward": None},
        "role 'action'": {"real": passive, "synthetic": passive},
        "task differs": {"synthetic": reference_cohort(2, 0)},
        "use healthgym_env.read_cohort": {"synthetic": "synthetic.csv"},
        "counts the repeats": {"synthetic": REAL, "seeds": 0},
        "not the environment's": {"synthetic": REAL, "env": "HealthGym-HIV-Reference-v0"},
    }.items():
        with pytest.raises(HealthGymError, match=message):
            compare(**settings)


def test_heatmaps_put_each_share_under_its_labels_and_keep_labels_as_text(tmp_path):
    labels = {"a": ("$\\nonsense{$", "b"), "c": ("d", "e", "f")}
    actions = tuple(Variable(name, type="categorical", role="action", labels=own) for name, own in labels.items())
    task = msgspec.structs.replace(ward.TASK, variables=(ward.TASK.variables[0], *actions))
    figure = draw_heatmaps(task, {"real": np.eye(6)[task.encode_action({"a": "b", "c": "f"})]})
    figure.savefig(tmp_path / "heatmaps.png")
    axes = figure.axes[0]
    ((x, y),) = (text.get_position() for text in axes.texts)
    assert (axes.get_yticklabels()[y].get_text(), axes.get_xticklabels()[x].get_text()) == ("b", "f")


def test_the_tabular_agent_and_the_estimators_need_no_torch():
    code = "import sys, evaluation.policies, evaluation.ope; sys.exit(bool({'torch', 'd3rlpy'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)
