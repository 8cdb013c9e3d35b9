"""How a check fails. docs/reviewers/vectors.md lists the kinds."""


class Refused(Exception):
    def __init__(self, kind: str, reason: str) -> None:
        super().__init__(reason)
        self.kind = kind


def check(holds: object, kind: str, reason: str) -> None:
    if not holds:
        raise Refused(kind, reason)
