from argparse import ArgumentParser, Namespace
from pathlib import Path

from healthgym_env.files import check_writable
from healthgym_env.tables import read_cohort


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("real", help="the table or folder that the generator trained on")
    parser.add_argument("synthetic", nargs="+", help="one or more synthetic files, shown side by side")
    parser.add_argument("--task", required=True, help="a TOML file, or hiv, hypotension or sepsis")
    parser.add_argument("--holdout", help="real people whom the generator never saw; privacy cannot pass without them")
    parser.add_argument("--out", required=True, type=Path, help="the folder for report.html and metrics.json")
    parser.add_argument("--target", help="the variable to predict; by default the task's first outcome")
    parser.add_argument("--agent", default="tabular", help="tabular (default), bc, bcq, cql, dqn, or none")
    parser.add_argument("--seed", type=int, default=0)


def run(args: Namespace) -> None:
    from evaluation.report import FILES, evaluate

    for name in FILES:
        check_writable(args.out / name, inputs=[args.real, *args.synthetic, args.task, args.holdout or args.real])
    real = read_cohort(args.real, task=args.task)
    synthetic = [read_cohort(path, task=real.task) for path in args.synthetic]
    holdout = None if args.holdout is None else read_cohort(args.holdout, task=real.task)
    agent = None if args.agent == "none" else args.agent
    report = evaluate(real, synthetic, holdout, target=args.target, agent=agent, seed=args.seed)
    page = report.save(args.out)
    print(f"{report}\nWrote {page} and {FILES[1]} beside it.")
