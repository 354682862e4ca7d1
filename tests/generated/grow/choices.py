"""Every decision of the generator, recorded as a tree that follows the program's own.

Any tree gives a valid program: a missing choice counts as 0, and 0 is always the simplest. So the shrinker edits the
tree, and needs to know nothing of the language.
"""

import random
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass
class Part:
    label: str
    numbers: list = field(default_factory=list)
    parts: list = field(default_factory=list)


class Choices:
    """Draws from a seed, or replays a Part. Either way `made` records what was used."""

    def __init__(self, source):
        self.replay = Part("", list(source.numbers), list(source.parts)) if isinstance(source, Part) else None
        self.random = None if self.replay else random.Random(source)
        self.made = Part("program")

    def number(self, count, draw):
        numbers = self.replay.numbers if self.replay else [draw()]
        number = min(numbers.pop(0), count - 1) if numbers else 0
        self.made.numbers.append(number)
        return number

    def below(self, count):
        return self.number(count, lambda: self.random.randrange(count))

    def chance(self, probability):
        return bool(self.number(2, lambda: int(self.random.random() < probability)))

    def pick(self, *options):
        return options[self.below(len(options))]

    def weighted(self, weights):
        """A key of the dictionary. One of weight 0 keeps its number, and is never given."""
        keys, shares = list(weights), list(weights.values())
        key = keys[self.number(len(keys), lambda: self.random.choices(range(len(keys)), shares)[0])]
        return key if weights[key] else next(key for key in keys if weights[key])

    @contextmanager
    def part(self, label):
        outer, outer_replay = self.made, self.replay
        self.made = Part(label)
        outer.parts.append(self.made)
        if outer_replay:
            place = next((i for i, part in enumerate(outer_replay.parts) if part.label == label), None)
            found = Part(label) if place is None else outer_replay.parts.pop(place)
            self.replay = Part(label, list(found.numbers), list(found.parts))
        yield
        self.made, self.replay = outer, outer_replay

    def several(self, label, least, most):
        """Yields once for each item of a list, from which the shrinker can drop any."""
        with self.part(f"{label} list"):
            count = max(least, len(self.replay.parts)) if self.replay else self.random.randint(least, most)
            for _ in range(min(count, most)):
                with self.part(label):
                    yield


def choice_part(function):
    """Gives each call a Part of its own. The first argument must be the Choices."""

    def in_part(choices, *args, **keywords):
        with choices.part(function.__name__):
            return function(choices, *args, **keywords)

    return in_part
