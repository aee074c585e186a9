"""The patient: virus, immune cells and adherence, one month at a time. No chart shows these directly.

Viral loads are in log10 copies/mL and cell counts in cells/µL. Every array has one row a patient.
"""

import numpy as np

from healthgym_env.simulation.hiv_reference import drugs

Body = dict[str, np.ndarray]

SET_POINT, SET_POINT_SD = 4.5, 0.65  # the viral load without treatment
LONG_LIVED = -1.6  # log10 share of the virus that long-lived cells make
LONG_LIVED_DECAY = 0.4  # log10 a month


def new_body(load: np.ndarray, cd4: np.ndarray, share: np.ndarray, normals: np.ndarray, uniforms: np.ndarray) -> Body:
    """A patient behind a first viral load, CD4 count and CD4 share (%). A low load means earlier treatment.

    `normals` is (patients, 4), and `uniforms` (patients, drug families).
    """
    untreated, residual, ceiling, diligence = normals.T
    body = {
        "set point": np.where(load > 3, load, np.maximum(SET_POINT + SET_POINT_SD * untreated, 3)),
        "residual": np.minimum(0.9 + 0.35 * residual, load - 0.1),  # from latent cells, which no drug reaches
        "ceiling": np.exp(0.5 * np.log(cd4 * 1300) + 0.25 * ceiling),
        "diligence": 1 / (1 + np.exp(-2.3 - 0.7 * diligence)),  # the share of doses taken, side effects aside
        "other cells": cd4 * (100 / np.clip(share, 0.1, 99) - 1),
        "resistant": uniforms < np.array(list(drugs.FAMILIES.values())),
        "lapsed": np.zeros(len(load), dtype=bool),
        "adherence": np.zeros(len(load)),
        "active": load,
        "long-lived": load + LONG_LIVED,
    }
    load = _viral_load(body)
    return body | {"load": load, "stock": cd4 / _circulating(load)}


def adhere(body: Body, regimen: tuple[np.ndarray, ...], switched: np.ndarray, uniforms: np.ndarray) -> Body:
    """The month's adherence. A burdensome or newly changed regimen costs doses, and makes a full lapse likelier."""
    adherence = body["diligence"] * (1 - drugs.BURDEN[regimen] - 0.15 * switched)
    lapsed = uniforms < np.where(body["lapsed"], 0.7, 0.12 * (1 - adherence))
    return body | {"lapsed": lapsed, "adherence": np.where(lapsed, 0.0, adherence)}


def live(body: Body, regimen: tuple[np.ndarray, ...], normals: np.ndarray, uniforms: np.ndarray) -> Body:
    """The virus and the cells after a month on `regimen` (codes of `drugs.COLUMNS`), at the body's adherence.

    `normals` is (patients, 2), and `uniforms` (patients, drug families).
    """
    inhibition = body["adherence"] * drugs.inhibition(drugs.POTENCY[regimen], body["resistant"])
    steady = body["set point"] - inhibition + 0.15 * normals[:, 0]
    active = steady - 0.07 * np.maximum(steady - body["active"], 0)  # it falls within days, and rebounds in weeks
    # Resistance needs both a virus that replicates and a drug that selects it. It never goes away.
    selection = ((active - 1) / 2).clip(0.03, 1.0) * np.where(body["lapsed"], 0.3, 1.0)
    body = body | {
        "active": active,
        "long-lived": np.maximum(body["long-lived"] - LONG_LIVED_DECAY, active + LONG_LIVED),
        "resistant": body["resistant"] | (uniforms < selection[:, None] * drugs.FRAGILITY[regimen]),
    }
    load, stock = _viral_load(body), body["stock"]
    regrowth = 0.015 * (2 - load / 2).clip(0.0, 1.0) * (body["ceiling"] - stock)
    loss = 0.0036 * np.maximum(load - 2, 0) * stock
    return body | {"load": load, "stock": (stock + regrowth - loss) * np.exp(0.02 * normals[:, 1])}


def match(body: Body, load: np.ndarray, cd4: np.ndarray) -> Body:
    """The body moved to a given viral load and CD4 count, where those are not NaN."""
    shift = np.nan_to_num(load - body["load"])
    body = body | {name: body[name] + shift for name in ("active", "long-lived")}
    load = _viral_load(body)
    return body | {"load": load, "stock": np.where(np.isnan(cd4), body["stock"], cd4 / _circulating(load))}


def cd4_count(body: Body) -> np.ndarray:
    return body["stock"] * _circulating(body["load"])


def _viral_load(body: Body) -> np.ndarray:
    return np.log10(10 ** body["active"] + 10 ** body["long-lived"] + 10 ** body["residual"])


def _circulating(load: np.ndarray) -> np.ndarray:
    """Viraemia holds CD4 cells in the lymph nodes, which is why counts jump in the first month of therapy."""
    return np.exp(-0.14 * np.maximum(load - 2, 0))
