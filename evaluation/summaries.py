"""Each stay as one row of numbers, for the patient detector and for the search for neighbours."""

import numpy as np

from evaluation.encoding import Encoded, Features, Label, Named, shared


@shared
def levels(encoded: Encoded) -> Features:
    """Where each variable lies in a stay. The order of the rows does not matter, and small noise matters little."""
    starts = encoded.cohort.starts
    named: Named = {}
    for column, values in zip(encoded.columns, encoded.values, strict=True):
        if column.is_nominal:
            groups = column.group(values)
            found = {f"share of {name}": encoded.mean(groups == group) for group, name in enumerate(column.group_names)}
        elif column.per_stay:
            found = {"value": values[starts]}
        else:
            lowest, highest = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
            found = {"mean": encoded.mean(values), "lowest value": lowest, "highest value": highest}
        named |= {Label((column.name,), f"{column.name}: {what}"): feature for what, feature in found.items()}
    return Features.of(named)


@shared
def summaries(encoded: Encoded) -> Features:
    """`levels`, and how each variable moves."""
    cohort = encoded.cohort
    named = {Label((), "length of stay"): cohort.lengths}
    for column, values in zip(encoded.columns, encoded.values, strict=True):
        if column.per_stay:
            continue
        steps = np.abs(encoded.changes(values))
        found = {
            "first value": values[cohort.starts],
            "last value": values[cohort.ends],
            "how often it changes": encoded.mean(steps > 0),
        }
        if not column.is_nominal and column.variable.type != "binary":
            found |= {
                "spread": np.sqrt(encoded.mean((values - encoded.mean(values)[cohort.stays]) ** 2)),
                "mean change": encoded.mean(steps),
                "largest change": np.maximum.reduceat(steps, cohort.starts),
            }
        named |= {Label((column.name,), f"{column.name}: {what}"): feature for what, feature in found.items()}
    first, second = levels(encoded), Features.of(named)
    return Features(first.labels + second.labels, np.hstack([first.values, second.values]))
