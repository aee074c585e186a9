"""The environment ids."""


def register_environments() -> None:
    pass
