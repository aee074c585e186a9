"""What a column's name suggests. The draft says what it took from a name, and the user can overrule it."""

import re
import unicodedata

from healthgym_env.tasks.durations import SECONDS, unit_name

_NUMBER = "id|ids|no|nr|num|number|key|identifier"
_PERSON = "patient|pat|subject|subj|usubj|person|participant|member|individual|record"
_CLINICAL = "drug|med|medication|treatment|therapy|regimen|arm|test|lab|item|unit|ward|diagnosis|procedure|visit|group"
_PERSONAL = (
    "nom|prenom|nombre|apellidos?|naam|nome|initials|address|street|city|town|e ?mail|"
    "physician|doctor|clinician|nurse|provider|attending|surgeon"
)
_PATTERNS = {
    "identifier": r"\b(mrn|ssn|nhs|uuid|guid|passport|account|(tele)?phone|fax|zip|zipcode|postcode|postal|plz|"
    r"latitude|longitude|unnamed|index level)\b|^(index|row)$",
    "numbering": rf"\b({_NUMBER}|{_PERSON}|encounter)$|(stay|admission|hadm|row|hospital|ward|uniquep|{_PERSON})id$",
    "person": rf"^(unique|hospital|medical)? ?(({_PERSON}) ?({_NUMBER}|code)?|pt? ?({_NUMBER}))$|\b(mrn|ssn|nhs)\b",
    "names or addresses": rf"^(?!.*\b({_CLINICAL}) ?name$).*(name|\b({_PERSONAL}))( \d)?$",
    "free text": r"\b(notes?|comments?|remarks?|narrative|freetext|text)$",
    "birth": r"\b(dob|yob|born|birthday|birthdate|birthyear|naissance|geburtsdatum)\b|\bbirth (date|year|day|month)|"
    r"\b(date|year|month) of birth|^birth$",
    "date": r"(date|datum|fecha|timestamp|datetime|\bdt|\bdod)\b",
    "time": r"(time|\bat|\bon|(year|month|week|day|hour|minute|second)s?|duration|follow ?up|\bfu|start|stop)\b",
    "outcome": r"\b(died|dead|death|deceased|mortality|expire|expired|survival|survived|alive|outcome|los|"
    r"length of stay|readmitted)\b|discharge",
    "quasi-identifier": r"\b(age|sex|sexe|gender|ethnic\w*|race|height|marital|language|religion|country|region)\b",
    "flag": r"\b(m|measured|recorded|flag|mask)$",
}


def suggests(name: str, kind: str) -> bool:
    return re.search(_PATTERNS[kind], _words(name)) is not None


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
