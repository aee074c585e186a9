"""The `healthgym` command. Each subcommand is a module here with `add_arguments(parser)` and `run(args)`."""

import argparse
import io
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from healthgym_env.errors import HealthGymError

COMMANDS = {
    "demo": "sample patients, step the environment, train an agent and draw the results",
    "init": "draft a task from a table",
    "split": "divide a table into training and held-out people",
    "train": "train a generator on a cohort",
    "sample": "write synthetic patients from a model",
    "evaluate": "report on the fidelity, utility and privacy of synthetic cohorts",
    "select": "train several generators and keep the best one that passes the privacy checks",
    "extract": "build an ICU cohort from MIMIC-III, MIMIC-IV or eICU",
    "fetch": "download an official Health Gym HIV file",
}


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(prog="healthgym", description="Health Gym. Not for clinical decisions.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in argv[:1]:
            module = import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(argv)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label that the console lacks must not stop the job
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"note: {message}", file=sys.stderr)
            args.run(args)
    except (HealthGymError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    return 0
