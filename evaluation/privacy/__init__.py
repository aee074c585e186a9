"""The privacy verdict. It passes only if every check that applies to the task was run, and none found a leak."""

import numpy as np

from evaluation.encoding import Label
from evaluation.errors import NotApplicable, Unavailable, require
from evaluation.floors import Estimate, Figure
from evaluation.metrics.registry import about
from evaluation.permutation import Contrast, significant_gaps
from evaluation.privacy.attacks import Setting
from evaluation.privacy.checks import CHECKS, FIGURES, Evidence, Statistic
from evaluation.privacy.copies import find_copies
from evaluation.privacy.overlap import refuse_overlap
from evaluation.samples import Pair
from evaluation.study import Study, one_thread
from evaluation.summaries import summaries
from evaluation.verdicts import (
    FEW_PEOPLE,
    FINDINGS_SHOWN,
    PEOPLE_TO_PASS,
    Finding,
    Outcome,
    Verdict,
    failure_of,
    findings_of,
)
from healthgym_env.cohort import Cohort

ALPHA = 0.009
ASKED_MEMBERS, ASKED_OUTSIDERS = 10_000, 3_000
RESAMPLES = 100


def check_privacy(real: Cohort, synthetic: Cohort, holdout: Cohort | None = None, seed: int = 0) -> Verdict:
    """The report's privacy verdict alone. `real` is what the generator trained on, and `holdout` what it never saw."""
    study = Study(real, [synthetic], holdout, seed=seed)
    check_holdout(study)
    with one_thread():
        return judge_privacy(next(study.comparisons()).everyone)


def check_holdout(study: Study) -> None:
    if study.holdout is not None:
        refuse_overlap(study.real, study.holdout)


def judge_privacy(pair: Pair) -> Verdict:
    """`pair` holds everyone."""
    checks, figures = _attacks(pair)
    checks = {"exact_copies": _exact_copies(pair), **checks}
    findings = findings_of(checks)
    skipped = [outcome for outcome in checks.values() if outcome.passed is None and outcome.applicable]
    if failure := failure_of(checks):
        return Verdict(False, "leak", f"Do not release it. {failure}{_caveat(pair, checks)}", checks, figures)
    if skipped:
        summary = f"{len(skipped)} of {len(checks)} checks could not be run: each {skipped[0].note}."
        return Verdict(None, "incomplete", summary, checks, figures)
    ran = sum(bool(outcome.passed) for outcome in checks.values())
    trace = f" One is just detectable, within its limit. {findings[0].text}" if findings else ""
    fewest = min(pair.real.size, pair.holdout.size if pair.holdout else 0)
    trace += f" With {fewest} people on one side, a faint leak could be missed." if fewest < FEW_PEOPLE else ""
    return Verdict(True, "no leak found", f"All {ran} checks passed.{trace}", checks, figures)


def _caveat(pair: Pair, checks: dict[str, Outcome]) -> str:
    """The attacks assume a random split. A holdout from another ward or year can fail them without any leak."""
    if not checks["exact_copies"].passed:
        return ""
    setting = _setting(pair)
    members, outsiders = (summaries(side.encoded).values[side.stays] for side in (setting.members, setting.outsiders))
    contrast = Contrast(summaries(setting.real).labels, members, outsiders)
    if not significant_gaps({"": contrast}, setting.members, setting.outsiders, ALPHA, setting.rng)[""]:
        return ""
    return " The holdout itself differs from the real cohort, which can cause this: try a random split."


def _exact_copies(pair: Pair) -> Outcome:
    """Whole real stays that are also in the synthetic data, beyond what chance explains. Everyone is searched."""
    copies = find_copies(pair.real.encoded, pair.other.encoded)
    count, total = int(copies.copied.sum()), len(pair.real)
    text = f"Real stays with an exact copy in the synthetic data: {count:,} of {total:,} ({count / total:.1%})."
    if copies.beyond_chance:
        return Outcome.of("Exact copies", about(_exact_copies), [Finding("exact_copies", text)])
    return Outcome.of("Exact copies", about(_exact_copies), [], text + " Such stays coincide by chance." * bool(count))


def _setting(pair: Pair) -> Setting:
    if pair.holdout is None:
        raise Unavailable("needs a holdout of real patients whom the generator never saw")
    enough = min(pair.real.size, pair.holdout.size) >= PEOPLE_TO_PASS
    require(enough, f"needs at least {PEOPLE_TO_PASS} people in the real cohort and in the holdout")
    rng = pair.rng("privacy")
    asked = pair.real.with_people(ASKED_MEMBERS, rng), pair.holdout.with_people(ASKED_OUTSIDERS, rng)
    return Setting(*asked, pair.other.encoded, rng)


def _attacks(pair: Pair) -> tuple[dict[str, Outcome], dict[str, Figure]]:
    evidence, reasons = {}, {}
    try:
        setting = _setting(pair)
    except Unavailable as reason:
        reasons = dict.fromkeys(CHECKS.values(), reason)
    for check in [] if reasons else CHECKS.values():
        try:
            evidence[check] = check(setting)
        except Unavailable as reason:
            reasons[check] = reason

    findings = _findings(setting, {check.__name__: found for check, found in evidence.items()}) if evidence else {}
    outcomes = {
        check.__name__: Outcome.not_run(title, about(check), reasons[check])
        if check in reasons
        else Outcome.of(title, about(check), findings[check.__name__])
        for title, check in CHECKS.items()
    }
    figures = {
        name: Figure(unavailable=str(reasons[check]), applicable=not isinstance(reasons[check], NotApplicable))
        if check in reasons
        else _figure(setting, *evidence[check].figures[name])
        for name, (check, _, _) in FIGURES.items()
    }
    return outcomes, figures


def _findings(setting: Setting, evidence: dict[str, Evidence]) -> dict[str, list[Finding]]:
    contrasts = {}
    for name, found in evidence.items():
        members, outsiders = np.split(np.column_stack([test.scores for test in found.tests]), [len(setting.members)])
        labels = [Label((), test.text) for test in found.tests]
        contrasts[name] = Contrast(labels, outsiders.astype(np.float32), members.astype(np.float32), one_sided=True)
    findings = {}
    for name, gaps in significant_gaps(contrasts, setting.outsiders, setting.members, ALPHA, setting.rng).items():
        findings[name] = [Finding(name, text) for text in evidence[name].certain]
        for gap in gaps:
            test = evidence[name].tests[contrasts[name].labels.index(gap.label)]
            text, large = f"{test.text}: {test.wording(gap.second, gap.first)}.", test.is_large(gap.second, gap.first)
            findings[name].append(Finding(name, text, large, (), gap.second - gap.first, gap.chance, float(gap.p)))
        findings[name] = sorted(findings[name], key=lambda finding: not finding.large)[:FINDINGS_SHOWN]
    return findings


def _figure(setting: Setting, scores: np.ndarray, statistic: Statistic) -> Figure:
    """Members against outsiders, resampled by person; the floor is one half of the outsiders against the other."""
    members, outsiders = np.split(scores, [len(setting.members)])
    rng, ours, floors = setting.rng, [], []
    for _ in range(RESAMPLES):
        first, second = (rng.permutation(s.size)[s.people] % 2 == 0 for s in (setting.members, setting.outsiders))
        ours.append(statistic(members[first], outsiders[second]))
        floors.append(statistic(outsiders[~second], outsiders[second]))
    return Figure(statistic(members, outsiders), Estimate.of(ours, (0, 1)), Estimate.of(floors, (0, 1)))
