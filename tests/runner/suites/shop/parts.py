from dataclasses import dataclass
from enum import Enum


class Size(Enum):
    SMALL = 1
    LARGE = 2


class Closed(Exception):
    pass


@dataclass
class Link:
    value: int
    next: "Link | None" = None


def tax():
    return 20
