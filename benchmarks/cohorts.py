"""Does a generator keep what an analyst would find in nine real trials and registries of 59 to 2,982 people?

    python benchmarks/cohorts.py OPEN_DATA --scorer SCRIPT

SCRIPT is the benchmark's scorer of tables. It judges 10,000 patients of a model of the whole table. A second model
learns from half the people. Its sample is checked for copies, and predicts the other half beside one of `trees`.
"""

import argparse
import io
import time
from pathlib import Path

import numpy as np
import pandas as pd
from generator_tables import COHORTS, cohort_table, drafted, load_scorer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import diffusion
import evaluation
from healthgym_env.cohort import Cohort


def as_saved(cohort: Cohort) -> pd.DataFrame:
    return pd.read_csv(io.StringIO(cohort.to_frame().to_csv(index=False)))


def skill(synthetic: Cohort, held_out: Cohort) -> dict[str, float]:
    """The mean R squared of each variable from the rest of its row, trained on synthetic and tested on real rows."""
    places = [place for place in range(len(held_out.task.declared)) if held_out.values[:, place].std()]
    train, test = synthetic.values[:5000, places], held_out.values[:, places]
    models = {
        "linear": make_pipeline(StandardScaler(), Ridge()),
        "boosted": HistGradientBoostingRegressor(max_iter=40, max_depth=3, max_bins=63, early_stopping=False),
    }

    def explained(model: object, column: int) -> float:
        predicted = model.fit(np.delete(train, column, 1), train[:, column]).predict(np.delete(test, column, 1))
        return max(r2_score(test[:, column], predicted), -1)

    return {
        name: np.mean([explained(model, column) for column in range(len(places))]) for name, model in models.items()
    }


def measure(name: str, args: argparse.Namespace) -> dict[str, object]:
    table = cohort_table(args.open_data, name)
    cohort, began = drafted(table, "id", COHORTS[name]), time.process_time()
    model = diffusion.fit(cohort, progress=False)
    found = {"cpu_seconds": round(time.process_time() - began)}
    scores = load_scorer(args.scorer).score(table, as_saved(model.sample(10_000)), "id", COHORTS[name])
    found |= {key: scores[key] for key in ("association_kept", "inside_interval", "spread_kept", "missing_columns")}

    train, held_out = cohort.split(0.5)
    samples = {
        kind: diffusion.fit(train, generator=kind, progress=False).sample(5000) for kind in ("stepwise", "trees")
    }
    checks = evaluation.check_privacy(train, samples["stepwise"], held_out).checks
    found |= {check: checks[check].passed for check in ("exact_copies", "near_copies")}
    return found | {
        f"{model} R2, {kind}": round(value, 3)
        for kind, sample in samples.items()
        for model, value in skill(sample, held_out).items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("open_data", type=Path, metavar="OPEN_DATA")
    parser.add_argument("--scorer", type=Path, required=True, metavar="SCRIPT")
    parser.add_argument("--tables", nargs="+", default=list(COHORTS))
    arguments = parser.parse_args()
    print(pd.DataFrame({name: measure(name, arguments) for name in arguments.tables}).T.to_string())
