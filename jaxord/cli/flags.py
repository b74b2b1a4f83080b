"""The flags that `fit` and `report` share, and the Python options that they mean."""

import csv
import inspect
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import typer

from jaxord.api.front_doors import FRONT_DOORS
from jaxord.data.surveys.design import SurveyDesign
from jaxord.errors import DataError
from jaxord.messages import one_of

MODELS = [name for name, door in FRONT_DOORS.items() if not door.spec.is_users]


def _flag(panel: str, text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, show_default=False)


_MODEL = "Model"
_DATA = "Data"
_ERRORS = "Weights and design"
_CHOICE = "Choice models"
_RUN = "Running"
Text = str | None
Texts = list[str] | None


@dataclass(frozen=True)
class Flags:
    file: Annotated[
        Path, typer.Argument(help="CSV, TSV, Excel, Parquet (a folder too), SAS, Stata, SPSS or R.")
    ]
    formula: Annotated[str, typer.Argument(help='Such as "health ~ age + C(race)".')]
    model: Annotated[str, _flag(_MODEL, f"{', '.join(MODELS)}. The first by default.")] = "ordinal"
    levels: Annotated[
        Text, _flag(_MODEL, 'Lowest first: "Poor,Fair,Good", or "5=Poor,4=Fair,3=Good".')
    ] = None
    link: Annotated[Text, _flag(_MODEL, "logit, probit, cloglog, loglog or cauchit.")] = None
    nonparallel: Annotated[
        Text, _flag(_MODEL, 'Terms with a slope per cutpoint: "age,sex", "all" or "auto".')
    ] = None
    scale: Annotated[Text, _flag(_MODEL, 'A formula for the scale, such as "~ sex".')] = None
    thresholds: Annotated[Text, _flag(_MODEL, "flexible, equidistant or symmetric.")] = None
    crossing: Annotated[Text, _flag(_MODEL, "forbid or allow free curves that cross.")] = None
    against: Annotated[Text, _flag(_MODEL, "For continuation_ratio: lower or higher.")] = None
    reference: Annotated[Text, _flag(_MODEL, "The reference level or alternative.")] = None
    base: Annotated[
        Texts, _flag(_MODEL, 'A predictor\'s reference group, "race=White". Repeatable.')
    ] = None
    offset: Annotated[Text, _flag(_MODEL, "A column added to the linear predictor.")] = None
    penalty: Annotated[Text, _flag(_MODEL, "firth.")] = None
    random_intercept: Annotated[Text, _flag(_MODEL, "A column of groups.")] = None
    points: Annotated[int | None, _flag(_MODEL, "The random intercept's quadrature points.")] = None
    subset: Annotated[Text, _flag(_DATA, 'The rows to use, such as "age >= 18".')] = None
    join: Annotated[
        list[Path] | None, _flag(_DATA, "Another file, whose columns are added. Repeatable.")
    ] = None
    on: Annotated[Text, _flag(_DATA, "The columns to join on.")] = None
    missing: Annotated[
        Texts, _flag(_DATA, 'Missing codes: "HUQ010=7,9", or "77,99" in every column. Repeatable.')
    ] = None
    recode: Annotated[
        Texts, _flag(_DATA, 'New levels, lowest first, "health=Good:1,2,3;Poor:4,5". Repeatable.')
    ] = None
    reverse: Annotated[Text, _flag(_DATA, "Columns whose scales are turned round.")] = None
    non_answers: Annotated[
        Text, _flag(_DATA, 'Labels that mean "no answer", in place of the English ones; or "none".')
    ] = None
    encoding: Annotated[
        Text, _flag(_DATA, "If a text file is neither Unicode nor Western Windows.")
    ] = None
    decimal: Annotated[Text, _flag(_DATA, '"." or ",", if the file leaves it unclear.')] = None
    sheet: Annotated[Text, _flag(_DATA, "A workbook's sheet, or a frame in an .rda file.")] = None
    header_row: Annotated[int | None, _flag(_DATA, "The row of names, counted from 1.")] = None
    catalog: Annotated[Path | None, _flag(_DATA, "A SAS file's value labels.")] = None
    freq_weights: Annotated[Text, _flag(_ERRORS, "A column of counts.")] = None
    sampling_weights: Annotated[
        Text, _flag(_ERRORS, "A column of survey weights, with or without a design.")
    ] = None
    weights: Annotated[Text, typer.Option(hidden=True)] = None
    cluster: Annotated[Text, _flag(_ERRORS, "A column of clusters.")] = None
    robust: Annotated[bool, _flag(_ERRORS, "Sandwich standard errors.", "--robust")] = False
    inference: Annotated[Text, _flag(_ERRORS, "calibrated, the default, or asymptotic.")] = None
    strata: Annotated[Text, _flag(_ERRORS, "The design's strata, a column per stage.")] = None
    psu: Annotated[Text, _flag(_ERRORS, "The design's sampling units, a column per stage.")] = None
    fpc: Annotated[
        Text, _flag(_ERRORS, "Population sizes or sampling fractions, a column per stage.")
    ] = None
    lonely_psu: Annotated[Text, _flag(_ERRORS, "error, center, certainty or average.")] = None
    replicate_weights: Annotated[
        Text, _flag(_ERRORS, "Their columns, or the prefix before their numbers.")
    ] = None
    method: Annotated[Text, _flag(_ERRORS, "brr, fay, jk1, jkn, sdr or bootstrap.")] = None
    rho: Annotated[float | None, _flag(_ERRORS, "Fay's coefficient.")] = None
    design_scale: Annotated[
        float | None, _flag(_ERRORS, "The factor on the replicates' sum of squares.")
    ] = None
    replicate_scales: Annotated[Text, _flag(_ERRORS, "A further factor for each replicate.")] = None
    df: Annotated[float | None, _flag(_ERRORS, "The design's degrees of freedom.")] = None
    case: Annotated[Text, _flag(_CHOICE, "The column of cases.")] = None
    alternative: Annotated[Text, _flag(_CHOICE, "The column of alternatives.")] = None
    individual: Annotated[Text, _flag(_CHOICE, 'The chooser\'s traits, such as "~ income".')] = None
    constants: Annotated[bool | None, _flag(_CHOICE, "Whether alternatives have constants.")] = None
    nests: Annotated[Text, _flag(_CHOICE, '"ground:bus,train;fly:air".')] = None
    random: Annotated[Texts, _flag(_CHOICE, '"price=normal". Repeatable.')] = None
    correlated: Annotated[
        bool, _flag(_CHOICE, "Correlated random coefficients.", "--correlated")
    ] = False
    panel: Annotated[Text, _flag(_CHOICE, "The column of people.")] = None
    draws: Annotated[int | None, _flag(_CHOICE, "Draws for each person.")] = None
    seed: Annotated[int | None, _flag(_CHOICE, "For the draws.")] = None
    device: Annotated[Text, _flag(_RUN, "cpu, gpu or gpu:1.")] = None
    progress: Annotated[bool | None, _flag(_RUN, "Progress bars.")] = None
    others: dict[str, Any] = field(default_factory=dict)
    """The values of `other_flags`."""

    def options(self) -> dict[str, Any]:
        """The keyword arguments of the model's Python function."""
        one_of("--model", self.model, MODELS)
        if self.weights:
            raise DataError(
                "There is no --weights, because there are two kinds: --freq-weights for counts, "
                "and --sampling-weights for a survey."
            )
        plain = (
            "link scale thresholds against reference offset penalty random_intercept points "
            "subset freq_weights sampling_weights cluster case alternative individual constants "
            "panel draws seed device progress crossing inference"
        )
        options = {name: getattr(self, name) for name in plain.split()} | {
            "levels": self.levels and _levels(self.levels),
            "nonparallel": self.nonparallel
            and {"all": True, "auto": "auto"}.get(self.nonparallel, terms(self.nonparallel)),
            "base": self.base and assignments("--base", self.base),
            "random": self.random and assignments("--random", self.random),
            "nests": self.nests and groups("--nests", self.nests),
            "robust": self.robust or None,
            "correlated": self.correlated or None,
        }
        if design := self._design():
            options |= {"design": design, "sampling_weights": None}
        options |= self.others
        options = {name: one for name, one in options.items() if one is not None and one != []}
        door = FRONT_DOORS[self.model]
        needed = [name for name, one in door.options.items() if one.default is one.empty]
        for name in [*needed, *(["alternative"] if door.spec.has_cases else [])]:
            if name not in options:
                raise DataError(f"--model {self.model} needs --{name}.")
        return options

    def _design(self) -> SurveyDesign | None:
        given: dict[str, Any] = {
            name: getattr(self, name) and items(getattr(self, name))
            for name in ("strata", "psu", "fpc")
        }
        given |= {name: getattr(self, name) for name in ("lonely_psu", "method", "rho", "df")} | {
            "scale": self.design_scale
        }
        if self.replicate_weights:
            given["replicate_weights"] = (
                items(self.replicate_weights)
                if "," in self.replicate_weights
                else self.replicate_weights
            )
        if self.replicate_scales:
            try:
                given["replicate_scales"] = [float(one) for one in items(self.replicate_scales)]
            except ValueError:
                raise DataError(
                    f"--replicate-scales takes numbers; got {self.replicate_scales!r}."
                ) from None
        given = {name: value for name, value in given.items() if value is not None}
        return SurveyDesign(weights=self.sampling_weights, **given) if given else None


def other_flags() -> dict[str, inspect.Parameter]:
    """A flag for each option of a model that `Flags` does not have."""
    flags = {}
    for model in MODELS:
        for name, option in FRONT_DOORS[model].options.items():
            if name not in Flags.__annotations__:
                kind = option.annotation | None, _flag(_MODEL, f"See jo.{model}.")
                flags[name] = option.replace(annotation=Annotated[kind], default=None)
    return flags


def items(text: str) -> list[str]:
    """A list with commas, in which an item that holds a comma is in double quotes."""
    return [item.strip() for item in next(csv.reader([text], skipinitialspace=True), [])]


def terms(text: str) -> list[str]:
    """As `items`, but a comma inside a transform's brackets separates nothing."""
    joined: list[str] = []
    for item in items(text):
        if joined and joined[-1].count("(") > joined[-1].count(")"):
            joined[-1] += f", {item}"
        else:
            joined.append(item)
    return joined


def _levels(text: str) -> list[str] | dict[str, str]:
    listed = items(text)
    coded = all(
        item.partition("=")[1] and item.partition("=")[0].strip().lstrip("-").isalnum()
        for item in listed
    )
    return assignments("--levels", listed) if coded else listed


def assignments(flag: str, texts: list[str], sign: str = "=") -> dict[str, str]:
    values = {}
    for text in texts:
        name, _, value = (part.strip() for part in text.partition(sign))
        if not name or not value or name in values:
            raise DataError(f"{flag} takes NAME{sign}VALUE, once for each name; got {text!r}.")
        values[name] = value
    return values


def groups(flag: str, text: str) -> dict[str, list[str]]:
    return {
        name: items(members)
        for name, members in assignments(flag, text.strip("; ").split(";"), ":").items()
    }
