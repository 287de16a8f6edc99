"""Frozen, validated settings, and their plain form for YAML and JSON."""

from functools import wraps
from pathlib import PurePath
from typing import Annotated, Any, dataclass_transform

import pydantic

from ctxaug_jax.core.errors import CtxaugError

Share = Annotated[float, pydantic.Field(ge=0, le=1)]
Seed = Annotated[int, pydantic.Field(ge=0, lt=2**32)]


@dataclass_transform(frozen_default=True, kw_only_default=True)
def settings[T](cls: type[T]) -> type[T]:
    """Make a frozen keyword-only dataclass that checks its values and refuses unknown ones."""
    config = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False)
    made: Any = pydantic.dataclasses.dataclass(cls, frozen=True, kw_only=True, config=config)
    validate = made.__init__

    @wraps(validate)
    def init(*arguments: Any, **values: Any) -> None:
        try:
            validate(*arguments, **values)
        except pydantic.ValidationError as error:
            raise CtxaugError(explain(error)) from None

    made.__init__ = init
    return made


def explain(error: pydantic.ValidationError) -> str:
    """One line that names each wrong setting."""
    faults = []
    for fault in error.errors():
        unknown = fault["type"] == "unexpected_keyword_argument"
        message = "no such setting" if unknown else fault["msg"].removeprefix("Value error, ")
        name = ".".join(map(str, fault["loc"]))
        faults.append(f"{name}: {message}" if name else message)
    return "; ".join(faults)


def from_plain[T](cls: type[T], values: Any, origin: PurePath) -> T:
    """Build settings from parsed YAML or JSON that was read from `origin`."""
    try:
        return pydantic.TypeAdapter(cls).validate_python(values)
    except pydantic.ValidationError as error:
        raise CtxaugError(f"{origin}: {explain(error)}") from error


def to_plain(values: Any) -> dict[str, Any]:
    """Settings as a dictionary that JSON can hold."""
    return pydantic.TypeAdapter(type(values)).dump_python(values, mode="json")
