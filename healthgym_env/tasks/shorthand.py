"""Short forms in a task file: `actions = [...]`, which makes a decision problem of a draft, and `id = [...]`."""

from typing import Any

from healthgym_env.errors import HealthGymError

Fields = dict[str, Any]


def expand_id(task: Fields) -> Fields:
    columns = task.get("id")
    return task | {"id": columns[-1], "id_within": columns[:-1]} if isinstance(columns, list) and columns else task


def expand_actions(task: Fields) -> Fields:
    """Give the named variables the action role, and each action the fields under its `as_action`."""
    task = dict(task)
    names, variables = task.pop("actions", []), task.get("variables")
    if not isinstance(variables, list) or not all(isinstance(variable, dict) for variable in variables):
        raise HealthGymError("a task needs a [[variables]] table for each column")
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise HealthGymError('`actions` is a list of column names, such as ["dose"]')
    chosen = set(names)
    usable = {str(variable.get("name")) for variable in variables if variable.get("role") != "ignored"}
    if unknown := sorted(chosen - usable):
        raise HealthGymError(f"`actions` names {unknown[0]!r}, which is ignored or is not one of the variables")
    variables = [_expand(dict(variable), chosen) for variable in variables]
    flags = {str(variable["flag"]) for variable in variables if variable.get("role") == "action" and "flag" in variable}
    task["variables"] = [v | {"role": "co-treatment"} if str(v.get("name")) in flags else v for v in variables]
    return task


def _expand(variable: Fields, chosen: set[str]) -> Fields:
    extra = variable.pop("as_action", {})
    if not isinstance(extra, dict):
        raise HealthGymError(f"variable {variable.get('name')!r}: `as_action` is a table of a variable's fields")
    if str(variable.get("name")) in chosen or variable.get("role") == "action":
        return variable | extra | {"role": "action"}
    if variable.get("role") == "co-treatment":
        return variable | {field: value for field, value in extra.items() if field not in ("edges", "doses")}
    return variable
