"""What each drug does, and which drugs make up each regimen."""

from typing import NamedTuple

import numpy as np


class Drug(NamedTuple):
    family: str  # resistance to one drug is resistance to its family
    potency: float  # log10 fall in replication, at full adherence
    fragility: float  # monthly chance of resistance while the virus replicates freely
    burden: float  # share of doses lost to side effects and pills


# Each family, and the share of patients whose virus resists it from the start.
BACKBONES = {"cytidine": 0.05, "tenofovir": 0.03, "abacavir": 0.03, "older": 0.05}
ANCHORS = {"first NNRTI": 0.10, "rilpivirine": 0.08, "integrase": 0.03, "protease": 0.02}
FAMILIES = BACKBONES | ANCHORS

DRUGS = {
    "FTC": Drug("cytidine", 0.7, 0.06, 0.0),
    "3TC": Drug("cytidine", 0.7, 0.06, 0.0),
    "TDF": Drug("tenofovir", 1.3, 0.03, 0.03),
    "TAF": Drug("tenofovir", 1.5, 0.03, 0.0),
    "ABC": Drug("abacavir", 1.15, 0.03, 0.03),
    "other": Drug("older", 1.5, 0.03, 0.08),
    "NVP": Drug("first NNRTI", 1.8, 0.15, 0.06),
    "EFV": Drug("first NNRTI", 2.5, 0.08, 0.04),
    "RPV": Drug("rilpivirine", 2.1, 0.08, 0.01),
    "DTG": Drug("integrase", 2.4, 0.05, 0.01),
    "RAL": Drug("integrase", 2.2, 0.10, 0.03),
    "EVG": Drug("integrase", 2.2, 0.10, 0.03),
    "DRV": Drug("protease", 2.3, 0.02, 0.09),
    "ATV": Drug("protease", 2.1, 0.03, 0.10),
    "LPV": Drug("protease", 2.0, 0.03, 0.13),
    "RTV": Drug("protease", 0.0, 0.0, 0.03),  # a booster
}

# The drugs of each level of each treatment column, in code order.
COLUMNS = {
    "Base Drug Combo": ("FTC TDF", "3TC ABC", "FTC TAF", "DRV FTC TDF", "FTC RTV TDF", "other"),
    "Comp. NNRTI": ("NVP", "EFV", "RPV", ""),
    "Comp. INI": ("DTG", "RAL", "EVG", ""),
    "Extra PI": ("DRV", "RTV", "LPV", "RTV", "ATV", ""),
}


def _tabulate() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    shape = tuple(len(levels) for levels in COLUMNS.values())
    potency, fragility = np.zeros((2, *shape, len(FAMILIES)))
    burden = np.zeros(shape)
    for codes in np.ndindex(shape):
        names = " ".join(levels[code] for levels, code in zip(COLUMNS.values(), codes, strict=True)).split()
        for drug in (DRUGS[name] for name in sorted(set(names))):
            family = (*codes, list(FAMILIES).index(drug.family))
            potency[family] = max(potency[family], drug.potency)
            fragility[family] = max(fragility[family], drug.fragility)
            burden[codes] += drug.burden
    return potency, fragility, burden


# Indexed by the codes of `COLUMNS`; the first two then by family.
POTENCY, FRAGILITY, BURDEN = _tabulate()


def inhibition(potency: np.ndarray, resistant: np.ndarray) -> np.ndarray:
    """The log10 fall in replication at full adherence. (patients, families) twice -> (patients,)

    Resistance leaves a quarter of a drug's potency. Anchor drugs beyond the strongest add a fifth of theirs.
    """
    left = np.where(resistant, 0.25 * potency, potency)
    backbone, anchors = left[:, : len(BACKBONES)], left[:, len(BACKBONES) :]
    return backbone.sum(axis=1) + 0.8 * anchors.max(axis=1) + 0.2 * anchors.sum(axis=1)
