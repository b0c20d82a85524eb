"""What all records read from YAML share."""

from collections.abc import Collection
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, StringConstraints, model_validator

from xeforge.errors import did_you_mean

Name = Annotated[str, StringConstraints(pattern=r"^[a-z0-9]+([-_][a-z0-9]+)*$")]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


def fold(name: str) -> str:
    """The form in which names are compared: letter case and the kind of dash do not matter."""
    return name.strip().casefold().replace("_", "-")


def require_known(what: str, word: object, choices: Collection[str]) -> None:
    if word not in choices:
        raise ValueError(f"unknown {what} '{word}'. {did_you_mean(str(word), choices)}")


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            for key in data:
                require_known("key", key, cls.model_fields)
        return data
