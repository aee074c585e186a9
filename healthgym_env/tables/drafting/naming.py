"""What a column's name suggests. The draft says what it took from a name, and the user can overrule it."""

import re
import unicodedata
from collections.abc import Iterable

from healthgym_env.tasks.durations import SECONDS, unit_name

_NUMBER = "id|ids|no|nr|num|number|key|identifier"
_PERSON = "patient|pat|subject|subj|usubj|person|participant|member|individual|record"
_CLINICAL = "drug|med|medication|treatment|therapy|regimen|arm|test|lab|item|unit|ward|diagnosis|procedure|visit|group"
_PERSONAL = (
    "nom|prenom|nombre|apellidos?|naam|nome|initials|address|street|city|town|e ?mail|"
    "physician|doctor|clinician|nurse|provider|attending|surgeon"
)
_CENTRE = "site|cent(er|re)|clinic|hospital|institution|inst|practice|study|country|facility"
_ITEM = "item|test|lab|analyte|parameter|param|variable|measurement|measure|observation|component|loinc|event|signal"
_DRUG = "drug|medication|med|infusion|substance"
_PATTERNS = {
    "identifier": r"\b(mrn|ssn|nhs|uuid|guid|passport|account|(tele)?phone|fax|zip|zipcode|postcode|postal|plz|"
    r"latitude|longitude|unnamed|index level)\b|^(index|row)$",
    "numbering": rf"\b({_NUMBER}|{_PERSON}|encounter)$|(stay|admission|hadm|row|hospital|ward|uniquep|{_PERSON})id$",
    "person": rf"^(unique|hospital|medical)? ?(({_PERSON}) ?({_NUMBER}|code)?|pt? ?({_NUMBER}))$|\b(mrn|ssn|nhs)\b",
    "names or addresses": rf"^(?!.*\b({_CLINICAL}) ?name$).*(name|\b({_PERSONAL}))( \d)?$",
    "free text": r"\b(notes?|comments?|remarks?|narrative|freetext|text)$",
    "birth": r"\b(dob|yob|born|birthday|birthdate|birthyear|naissance|geburtsdatum)\b|\bbirth (date|year|day|month)|"
    r"\b(date|year|month|day) of birth|^birth$",
    "date": r"(date|datum|fecha|timestamp|datetime|\bdt|\bdod)\b",
    "time": r"(time|\bat|\bon|(year|month|week|day|hour|minute|second)s?|duration|follow ?up|\bfu|start|stop)\b",
    "outcome": r"\b(died|dead|death|deceased|mortality|expire|expired|survival|survived|alive|outcome|los|"
    r"length of stay|readmitted)\b|discharge|^last (care ?unit|ward)",
    "quasi-identifier": r"\b(age|sex|sexe|gender|ethnic\w*|race|height|marital|language|religion|country|region)\b",
    "missing": r"\b(missing|unknown|refus\w*|declined|skip\w*|inapplicable|don t know|dk|n a|no (answer|response|data)|"
    r"not (applicable|a(sked|nswered|ssessed|vailable)|known|recorded|measured|done|stated|collected))\b|^na$",
    "specimen": r"^(specimen|sample|fluid|material|..spec)( type| source| name)?$",
    "flag": r"\b(m|measured|recorded|flag|mask)$",
    "stay": r"stay|admission|encounter|visit|episode|session|hadm|\bcase\b",
    "centre": rf"^(study |trial )?({_CENTRE}) ?({_NUMBER}|code|name)?$",
    "code": rf"(\bcode|\b(icd|cpt|drg|snomed|loinc|ndc|atc|opcs|rxnorm)( \d+| cm| pcs)*)( \d+)?$|(concept|item) ?id$|"
    rf"^(primary |main |first |last )?(diagnosis|diag|dx|procedure|ward|{_CENTRE}) ?({_NUMBER}|\d+)?$",
}
# For each job in a long table, the usual names of its column, the likeliest first.
_JOBS = {
    "item": (
        r"^(item ?id|code|(lb|vs|eg|qs)test)$",
        r"^(measurement|observation|drug)? ?concept id$|^(lb|vs|eg|qs)testcd$|^paramcd$",
        rf"^(lab ?|vital ?)?({_ITEM}|{_DRUG}) ?(name|label|id|code)?$",
        rf"^({_ITEM}|{_DRUG}) ?type$|^(name|label|description|key)$|label$",
    ),
    "drug": (rf"^({_DRUG})",),
    "value": (
        r"^(value ?num(eric)?|num(eric)? value|value as number|result ?num(eric)?|ord num value|..stresn|aval)$",
        rf"^({_ITEM}|result|cell)? ?(value|val|result|reading|wert|valeur|valor|waarde) ?(numeric)?$",
        r"chart ?value$",
    ),
    "text": (r"^(text value|value (as string|text|str))$", r"^(value|result)$"),
    "amount": (r"^(amount|dose|dosage|quantity|volume)\b",),
    "rate": (r"^(drug|infusion|dose|flow)? ?rate\b",),
    "unit": (
        r"^(value|amount|dose|rate|result)? ?(uom|units?)( rx| of measure\w*| source value| name)?$",
        r"^(einheit|unite|..stresu)$",
        r"^unit concept id$",
    ),
    "label": (r"^(label|concept name|long title|description|display|title)$", r"(name|label|description)$"),
    "status": (r"status|event txt|\baction\b",),
    "key": (rf"^(?!(row|record)? ?(id|no|number)$).*(id|\b({_NUMBER}))$",),
    "trait": (r"^(sex|gender|dob|birth ?date|date of birth)$",),
    "year of birth": (r"year|yob",),
    "count of time": (
        r"time\b|offset$|date\b|^(study )?(t|day|hour|minute|week|month|visit|start|stop|end)s?\b",
        r"^(avisitn|visitnum)$",
        r"^(a|lb|vs|eg|qs)dy$",
    ),
    "when": (
        r"^(time|chart ?time|timestamp|datetime)$|^(measurement|observation|result|drug exposure start) datetime$",
        r"start|begin|chart|taken|collect",
        r"^(?!.*(store|enter|edit|revis|updat|creat|comment)).*time",
    ),
    "start": (r"^(icu )?in ?(time|date)", r"start|begin|admit|admission|entry|enrol|arriv"),
    "stop": (r"^(icu )?out ?(time|date)", r"\bend|stop|disch|finish|\bexit|until"),
}


def suggests(name: str, kind: str) -> bool:
    return re.search(_PATTERNS[kind], _words(name)) is not None


def ranked(names: Iterable[str], job: str) -> list[str]:
    """The names that suit a job, the likeliest first."""
    words = {name: _words(name) for name in names}
    return list(dict.fromkeys(name for pattern in _JOBS[job] for name in words if re.search(pattern, words[name])))


def rate_unit(name: str) -> str | None:
    """The unit of time in a name such as "rate_ml_h"."""
    return unit_name(_words(name).split()[-1])


def time_unit(name: str) -> str | None:
    """The unit in a name such as "Day", "hours_in" or "studyweek"."""
    for word in reversed(_words(name).split()):
        glued = (unit for unit in SECONDS if word.removesuffix("s").endswith(unit))
        if unit := unit_name(word) or next(glued, None):
            return unit
    return None


def _words(name: str) -> str:
    """In lower case and without accents, with single spaces between the words of "birthDate" or "birth_date"."""
    bare = "".join(char for char in unicodedata.normalize("NFKD", name) if not unicodedata.combining(char))
    return " ".join(re.findall(r"[^\W\d_]+|\d+", re.sub("(?<=[a-z])(?=[A-Z])", " ", bare).lower()))
