"""A model that the user declares with a `Family`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from jaxord.models.base.family import Family
from jaxord.models.base.spec import Spec, Words


@dataclass(frozen=True)
class UserModel(Spec):
    """Nothing is known of it but what `declared` says."""

    declared: Family

    name = "fit"
    is_users = True

    def __hash__(self) -> int:
        return hash((self.levels, self.declared.log_prob))

    @cached_property
    def family(self) -> Family:
        return self.declared

    def options(self) -> dict[str, Any]:
        return {"family": self.declared.name}  # code is never saved

    def direction(self, levels: Sequence[Any], as_ratio: bool) -> str:
        return "as the family's log_prob defines it"

    def sentence(self, words: Words) -> str:
        return (
            f"{words.parameter.label} is {words.figure(None)}, with the meaning that the family's "
            "log_prob gives it."
        )
