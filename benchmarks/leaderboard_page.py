"""The leaderboard's entries, its stored rows, and the tables that they make in docs/leaderboard.md."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from healthgym_env.files import write_text

RESULTS, PAGE = Path(__file__).with_name("leaderboard.json"), Path(__file__).parents[1] / "docs" / "leaderboard.md"
TASKS = ("icu48", "hiv")
FLOORS = ("real-1", "real-2", "real-3")

Row = dict[str, Any]


@dataclass(frozen=True)
class Entry:
    title: str
    generator: str
    stays: int | None = None  # to sample, where the training cohort's count would take too long
    trained: bool = True


ENTRIES = {
    "stepwise": Entry("`stepwise` (the default)", "stepwise"),
    "trees": Entry("`trees`", "trees"),
    "bayes": Entry("`bayes`", "bayes"),
    "unet": Entry("`unet`", "unet", 1000),
    "gan": Entry("`gan`", "gan"),
    "argn": Entry("TabularARGN", "argn"),
    "par": Entry("SDV's PAR", "par", 100),
    "independent": Entry("Independent columns", "trees", trained=False),
    "unet-untrained": Entry("`unet`, untrained", "unet", 100, trained=False),
    "gan-untrained": Entry("`gan`, untrained", "gan", 1000, trained=False),
}

# Epochs times batches of 128 in the authors' cohort. The GAN's epochs repeat at each of nine lengths.
PUBLISHED_UPDATES = {("icu48", "unet"): 5000 * 31, ("hiv", "unet"): 3000 * 70, ("icu48", "gan"): 9 * 5000 * 31}

QUALITY = {
    "kl": ("Mean KL", ".4f"),
    "log_cluster": ("Log-cluster", ".2f"),
    "patient_auc": ("Patient detector", ".3f"),
    "step_auc": ("Transition detector", ".3f"),
    "outcome_loss": ("Target AUROC lost", "z.3f"),
    "next_state_loss": ("Next-row R² lost", "z.3f"),
    "membership_auc": ("Membership AUC", ".3f"),
    "privacy": ("Privacy", ""),
}
COST = {
    "budget_s": ("Budget, s", ",.0f"),
    "training_s": ("Training, s", ",.0f"),
    "size": ("Size and progress", ""),
    "sampled_stays": ("Stays sampled", ","),
    "rows_per_s": ("Rows/s", ",.0f"),
    "peak_mb": ("Peak memory, MB", ",.0f"),
}


def read_results() -> dict[str, dict[str, Row]]:
    return json.loads(RESULTS.read_text(encoding="utf-8")) if RESULTS.exists() else {}


def save_row(task: str, name: str, row: Row) -> None:
    results = read_results()
    results.setdefault(task, {})[name] = {key: round(v, 5) if isinstance(v, float) else v for key, v in row.items()}
    write_text(RESULTS, json.dumps(results, indent=1, sort_keys=True) + "\n")


def write_page() -> None:
    text = PAGE.read_text(encoding="utf-8")
    for task, rows in read_results().items():
        text = re.sub(f"(<!-- {task} -->\n).*?(<!-- end -->)", rf"\g<1>{_tables(task, rows)}\g<2>", text, flags=re.S)
    write_text(PAGE, text)


def _tables(task: str, rows: dict[str, Row]) -> str:
    present = {name: rows[name] | {"size": _size(task, name, rows[name])} for name in ENTRIES if name in rows}
    floor = {key: [rows[name][key] for name in FLOORS if rows.get(name, {}).get(key) is not None] for key in QUALITY}
    spans = [f"{min(v):{QUALITY[key][1]}} to {max(v):{QUALITY[key][1]}}" if v else "" for key, v in floor.items()]
    quality = _table(QUALITY, present) + _line(["Real patients, three samples", *spans])
    return quality + "\n" + _table(COST, {name: row for name, row in present.items() if ENTRIES[name].trained})


def _table(columns: dict[str, tuple[str, str]], rows: dict[str, Row]) -> str:
    lines = [["Generator", *(title for title, _ in columns.values())], ["---"] * (len(columns) + 1)]
    for name, row in rows.items():
        cells = ["" if row[key] is None else format(row[key], layout) for key, (_, layout) in columns.items()]
        lines.append([ENTRIES[name].title, *cells])
    return "".join(map(_line, lines))


def _line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |\n"


def _size(task: str, name: str, row: Row) -> str:
    if name in ("trees", "bayes"):
        return f"{row['updates']} columns fitted"
    parts = [f"{key} {row['settings'][key]}" for key in ("width", "batch") if key in row.get("settings", {})]
    parts.append(f"{row['updates']:,} updates")
    if published := PUBLISHED_UPDATES.get((task, name)):
        parts[-1] += f" ({row['updates'] / published:.1%} of {published:,})"
    if "epochs" in row:
        parts.append(f"epoch {row['epochs']:g}")
    if "trained_stays" in row:
        parts.append(f"on {row['trained_stays']} stays")
    return ", ".join(parts)
