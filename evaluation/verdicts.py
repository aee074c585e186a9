"""From tests to plain words. A finding must be beyond chance, and only a large one fails a verdict."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from evaluation.errors import NotApplicable, Unavailable
from evaluation.floors import Figure
from evaluation.metrics import CHECKS, METRICS, Check, Metric
from evaluation.permutation import Gap, significant_gaps
from evaluation.samples import Pair

# With the privacy checks' 1%, these make about 2% false alarms over a whole report.
CHECKS_ALPHA = 0.007
PREDICTION_ALPHA = 0.001  # for each of three metrics

PEOPLE_TO_PASS = 50
FEW_PEOPLE = 500  # below this, a verdict that passes says how little it could see
FINDINGS_SHOWN = 5  # of each check
TITLES_SHOWN = 4  # in a summary


@dataclass(frozen=True)
class Finding:
    check: str
    text: str
    large: bool = True
    variables: tuple[str, ...] = ()
    gap: float | None = None
    chance: float | None = None  # the largest gap that would have been put down to chance
    p: float | None = None


@dataclass(frozen=True)
class Outcome:
    """Of one check. `passed` is None if it was not run, and then `note` says why."""

    title: str
    about: str
    passed: bool | None
    note: str = ""
    applicable: bool = True
    findings: list[Finding] = field(default_factory=list)
    fault: str | None = None  # if it failed, what that means in plain words

    @staticmethod
    def of(title: str, about: str, findings: list[Finding], note: str = "", fault: str | None = None) -> "Outcome":
        passed = not any(finding.large for finding in findings)
        return Outcome(title, about, passed, note, True, findings, None if passed else fault or title)

    @staticmethod
    def not_run(title: str, about: str, reason: Unavailable) -> "Outcome":
        return Outcome(title, about, None, str(reason), not isinstance(reason, NotApplicable))


@dataclass(frozen=True)
class Verdict:
    """`passed` is None where nothing failed, but too little could be checked to pass."""

    passed: bool | None
    grade: str
    summary: str
    checks: dict[str, Outcome]
    figures: dict[str, Figure] = field(default_factory=dict)

    @property
    def findings(self) -> list[Finding]:
        return findings_of(self.checks)

    def __repr__(self) -> str:
        return f"<Verdict {self.grade}: {self.summary}>"


def findings_of(checks: Mapping[str, Outcome]) -> list[Finding]:
    """The large ones first."""
    return sorted((f for outcome in checks.values() for f in outcome.findings), key=lambda finding: not finding.large)


def failure_of(checks: Mapping[str, Outcome]) -> str | None:
    """The first check that failed, in plain words and with its worst finding, and the names of the others."""
    failed = [outcome for outcome in checks.values() if outcome.passed is False]
    if not failed:
        return None
    worst = next(finding for finding in failed[0].findings if finding.large)
    others = f" Also failed: {_listed(failed[1:])}." if failed[1:] else ""
    return f"{failed[0].fault}. {worst.text}{others}"


def _listed(outcomes: list[Outcome]) -> str:
    titles = [outcome.title[0].lower() + outcome.title[1:] for outcome in outcomes]
    more = len(titles) - TITLES_SHOWN
    return ", ".join(titles[:TITLES_SHOWN]) + (f" and {more} more" if more > 0 else "")


def judge(pair: Pair, figures: Mapping[str, Figure], others: Mapping[str, Mapping[str, Outcome]]) -> dict[str, Verdict]:
    """The verdicts on fidelity and utility. `figures` holds at least the metrics that have a limit,
    and `others` each area's checks that were run elsewhere."""
    contrasts, outcomes = {}, {}
    for name, check in CHECKS.items():
        try:
            contrasts[name] = check.contrast(pair)
        except Unavailable as reason:
            outcomes[name] = Outcome.not_run(check.title, check.about, reason)
    for name, gaps in significant_gaps(contrasts, *pair.sides, CHECKS_ALPHA, pair.rng("checks")).items():
        outcomes[name] = _of_gaps(CHECKS[name], gaps)

    verdicts = {}
    for area in ("fidelity", "utility"):
        metrics = [metric for metric in METRICS.values() if metric.area == area and metric.name in figures]
        checks = {name: outcomes[name] for name, check in CHECKS.items() if check.area == area}
        checks |= {metric.name: _of_figure(metric, figures[metric.name]) for metric in metrics if metric.limit}
        checks |= others.get(area, {})
        verdicts[area] = Verdict(*_graded(checks, pair.real.size), checks, {m.name: figures[m.name] for m in metrics})
    return verdicts


def _of_gaps(check: Check, gaps: list[Gap]) -> Outcome:
    """The worst feature of each of the worst variables."""

    def severity(gap: Gap) -> float:
        return check.severity(gap.first, gap.second)

    worst = {gap.label.variables: gap for gap in sorted(gaps, key=severity)}
    findings = [
        Finding(
            check.name,
            f"{gap.label.text}: {check.wording(gap.first, gap.second)}.",
            severity(gap) > 1,
            gap.label.variables,
            abs(gap.second - gap.first),
            gap.chance,
            float(gap.p),
        )
        for gap in sorted(worst.values(), key=severity, reverse=True)[:FINDINGS_SHOWN]
    ]
    more = len(worst) - len(findings)
    return Outcome.of(
        check.title, check.about, findings, f"{more} smaller gaps are not listed." if more else "", check.fault
    )


def _of_figure(metric: Metric, figure: Figure) -> Outcome:
    if figure.p is None or figure.estimate is None or metric.limit is None:
        return Outcome(metric.title, metric.about, None, figure.unavailable or "", figure.applicable)
    loss = figure.estimate.mean
    text = f"{metric.title} is {loss:.3f}."
    finding = Finding(metric.name, text, loss > metric.limit, gap=loss, p=figure.p)
    return Outcome.of(
        metric.title,
        metric.about,
        [finding] if figure.p <= PREDICTION_ALPHA else [],
        fault="Models trained on it do worse on real patients",
    )


def _graded(checks: Mapping[str, Outcome], people: int) -> tuple[bool | None, str, str]:
    findings, ran = findings_of(checks), sum(outcome.passed is not None for outcome in checks.values())
    if failure := failure_of(checks):
        return False, "broken", failure
    if people < PEOPLE_TO_PASS:
        return None, "incomplete", f"With fewer than {PEOPLE_TO_PASS} people a side, even a large gap could be missed."
    skipped = [outcome for outcome in checks.values() if outcome.passed is None and outcome.applicable]
    if not ran or ran < len(skipped):
        return None, "incomplete", f"Only {ran} of {ran + len(skipped)} checks gave a result."
    rest = f" No result from: {_listed(skipped)}." if skipped else ""
    rest += f" With {people} people a side, a moderate gap could be missed." if people < FEW_PEOPLE else ""
    if findings:
        titles = _listed([outcome for outcome in checks.values() if outcome.findings])
        return True, "small gaps", f"None of {ran} checks finds a large gap. Small ones show in: {titles}.{rest}"
    return True, "indistinguishable", f"None of {ran} checks can tell it from a second sample of real patients.{rest}"
