"""A run of a hundred medium results, and what its requests must be like."""

import json
import random
from itertools import pairwise

from tests.support.histories import source

BUDGET = 60_000


def fact(number):
    return f"FACT-{number:03} is {random.Random(number).randrange(10**8)}"


def result(number):
    text = source(number, random.Random(number).randrange(3000, 7000))
    return f"{text[:1500]}\n{fact(number)}\n{text[1500:]}"


def check(requests):
    """Each request is the list of its tool results, as the model got them."""
    assert [len(request) for request in requests] == [*range(101)]
    sizes = [sum(map(len, request)) for request in requests]
    unfolded = sum(len(result(n)) * (100 - n) for n in range(100))
    assert max(sizes) <= 90_000 and sum(sizes) <= unfolded / 3
    assert sum(new[: len(old)] == old for old, new in pairwise(requests)) >= 80
    assert all(request[-1] == result(n) for n, request in enumerate(requests[1:]))
    assert "artifact://" in json.dumps(requests[-1][0]) and len(requests[-1][0]) < 200
