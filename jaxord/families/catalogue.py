"""The built-in models by name, so that a model can be varied, saved and built again."""

from dataclasses import dataclass

from jaxord.families.adjacent import adjacent_category
from jaxord.families.binary import binary
from jaxord.families.choice import ChoiceSpec, choice
from jaxord.families.continuation import continuation_ratio
from jaxord.families.cumulative import cumulative
from jaxord.families.links import LINKS
from jaxord.families.multinomial import multinomial
from jaxord.families.protocol import Family
from jaxord.families.random_intercept import with_random_intercept
from jaxord.families.stereotype import stereotype

WITH_CUTPOINTS = ("ordinal", "adjacent_category", "continuation_ratio")
"""The models whose slopes may be parallel or not."""


@dataclass(frozen=True)
class Spec:
    """A model's name, which is its front door's, and the options that shape its likelihood."""

    name: str
    link: str = "logit"
    nonparallel: tuple[str, ...] = ()
    thresholds: str = "flexible"
    scaled: bool = False
    against: str = ""
    reference: int = 0
    firth: bool = False
    points: int = 0
    """Quadrature points, if there is a random intercept."""
    choice: ChoiceSpec | None = None
    custom: Family | None = None

    @property
    def is_linear(self) -> bool:
        return not (self.scaled or self.custom or self.choice or self.name == "stereotype")

    def family(self, levels: int) -> Family:
        family = self.conditional_family(levels)
        return with_random_intercept(family) if self.points else family

    def conditional_family(self, levels: int) -> Family:
        """The family within one group, which is the whole family if there are no groups."""
        link = LINKS[self.link]
        match self.name:
            case "ordinal":
                return cumulative(link, self.nonparallel, self.thresholds, self.scaled)
            case "adjacent_category":
                return adjacent_category(self.nonparallel)
            case "continuation_ratio":
                return continuation_ratio(link, self.against, self.nonparallel)
            case "stereotype":
                return stereotype(levels)
            case "multinomial":
                return multinomial(self.reference)
            case "binary":
                return binary(link)
        if self.choice is not None:
            return choice(self.choice, levels)
        if self.custom is None:
            raise ValueError(f"There is no model named {self.name!r}.")
        return self.custom
