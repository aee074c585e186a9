import os
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import msgspec

from healthgym_env.errors import HealthGymError
from healthgym_env.files import check_writable
from healthgym_env.tables import read_cohort


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", help="a table, or a folder of the task's tables")
    parser.add_argument("--task", required=True, help="a TOML file, or hiv, hypotension or sepsis")
    parser.add_argument("--out", required=True, type=Path, help="the model file to write")
    parser.add_argument("--generator", default="stepwise", help="stepwise (default), unet, gan, trees or bayes")
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--minutes", type=float, help="finish within this time")
    budget.add_argument("--updates", type=int, help="make at most this many updates; repeats exactly")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="a setting of the generator")


def run(args: Namespace) -> None:
    check_writable(args.out, inputs=[args.data, args.task])
    settings = dict(map(_setting, args.set))
    cohort = read_cohort(args.data, task=args.task)

    import diffusion

    checkpoint = args.out.with_name(f"{args.out.name}.checkpoint")
    if args.generator == "stepwise":
        settings["checkpoint"] = checkpoint
    budget = {"minutes": args.minutes, "updates": args.updates}
    model = diffusion.fit(cohort, args.seed, generator=args.generator, **budget, **settings)
    if os.environ.get("RANK", "0") == "0":  # under torchrun, every process holds the same model
        model.save(args.out)
        checkpoint.unlink(missing_ok=True)
        reason = f" It stopped because {model.card['stopped']}." if "stopped" in model.card else ""
        print(f"Wrote {args.out}: {len(cohort):,} stays, {model.card['updates']:,} updates.{reason}")


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals or name in ("cohort", "seed", "generator", "minutes", "updates", "budget", "pretrain"):
        raise HealthGymError(f"--set takes NAME=VALUE for a setting of the generator, not {text!r}.")
    try:
        return name, msgspec.json.decode(value)
    except msgspec.DecodeError:
        return name, value
