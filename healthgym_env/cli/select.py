"""Train several generators under one budget, and keep the most faithful of those that pass the privacy checks."""

from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from pathlib import Path

from healthgym_env.arguments import checked_count, checked_seed
from healthgym_env.cohort import Cohort
from healthgym_env.errors import HealthGymError
from healthgym_env.files import check_writable
from healthgym_env.models import Model, generator
from healthgym_env.tables import read_cohort

MAX_COPIES = 100


@dataclass(frozen=True)
class Trial:
    name: str
    remark: str
    score: float | None = None
    model: Model | None = None  # only if it passed


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", help="a table, or a folder of the task's tables")
    parser.add_argument("--task", required=True, help="a TOML file, or hiv, hypotension or sepsis")
    parser.add_argument("--out", required=True, type=Path, help="the model file to write")
    parser.add_argument("--holdout", help="patients whom no generator sees (default: a fifth of DATA)")
    parser.add_argument("--generators", nargs="+", default=["stepwise", "trees", "bayes"], metavar="NAME")
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--minutes", type=float, help="of training, for each generator")
    budget.add_argument("--updates", type=int, help="for each generator; repeats exactly")
    parser.add_argument("--copies", type=int, default=5, help="synthetic cohorts to average over (default: 5)")
    parser.add_argument("--metric", default="hellinger", help="any metric of the report (default: hellinger)")
    parser.add_argument("--seed", type=int, default=0)


def run(args: Namespace) -> None:
    import evaluation

    check_writable(args.out, inputs=[args.data, args.task, *([args.holdout] if args.holdout else [])])
    names, metric = list(dict.fromkeys(args.generators)), evaluation.find_metric(args.metric)
    for name in names:
        generator(name)
    if metric.better is None:
        raise HealthGymError(f"Metric {args.metric!r} has no better direction, so it cannot rank generators.")
    if (args.minutes is not None and not args.minutes > 0) or (args.updates or 0) < 0:
        raise HealthGymError("The training budget must be positive.")
    checked_count("--copies", args.copies, MAX_COPIES)
    checked_seed(args.seed)
    train = read_cohort(args.data, task=args.task)
    train, holdout = (
        (train, read_cohort(args.holdout, task=train.task)) if args.holdout else train.split(0.2, args.seed)
    )
    _rehearse(train, holdout, args)

    sign = 1 if metric.better == "lower" else -1
    trials = [_try(name, train, holdout, args) for name in names]
    trials.sort(key=lambda trial: (trial.model is None, sign * (trial.score or 0)))
    print(f"{metric.title} ({metric.better} is better), mean of {args.copies} copies:")
    for trial in trials:
        print(f"  {trial.name:<10} {'-' if trial.score is None else f'{trial.score:.4g}':>9}  {trial.remark}")
    if (winner := trials[0].model) is None:
        raise HealthGymError(f"No generator passed, so {args.out} was not written.")
    ranking = [{"generator": t.name, "score": t.score, "passed": t.model is not None} for t in trials]
    winner.card["selection"] = {"metric": args.metric, "copies": args.copies, "ranking": ranking}
    winner.save(args.out)
    print(f"Wrote {args.out}: {trials[0].name}, trained on {len(train):,} stays.")


def _rehearse(train: Cohort, holdout: Cohort, args: Namespace) -> None:
    """Run the checks on real patients, so that what would stop them does so before any training."""
    import evaluation

    evaluation.measure(args.metric, train, holdout, holdout)
    verdict = evaluation.check_privacy(train, holdout, holdout)
    if skipped := [check for check in verdict.checks.values() if check.passed is None and check.applicable]:
        raise HealthGymError(f"{train.source}: no generator could pass, since a privacy check {skipped[0].note}.")


def _try(name: str, train: Cohort, holdout: Cohort, args: Namespace) -> Trial:
    """Privacy is checked on the first copy alone: testing each would multiply the false alarms."""
    import diffusion
    import evaluation

    print(f"Training {name}", flush=True)
    try:
        model = diffusion.fit(train, args.seed, generator=name, minutes=args.minutes, updates=args.updates)
        total = 0.0
        for number in range(args.copies):
            copy = model.sample(len(train), args.seed + number)
            total += evaluation.measure(args.metric, train, copy, holdout, seed=args.seed + number)
            if number == 0:
                verdict = evaluation.check_privacy(train, copy, holdout, args.seed)
    except HealthGymError as error:
        return Trial(name, f"Ruled out: {error}")
    if verdict.passed:
        return Trial(name, f"Privacy: {verdict.summary}", total / args.copies, model)
    return Trial(name, f"Ruled out on privacy: {verdict.summary}", total / args.copies)
