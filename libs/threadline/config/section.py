"""What every section of the config has in common."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _as_meant(cls, data: Any) -> Any:
        """An empty key or section is the same as none."""
        if not isinstance(data, dict | None):
            return data
        written = (data or {}).items()
        return cls._completed({k: v for k, v in written if v not in (None, "") or k not in cls.model_fields})

    @classmethod
    def _completed(cls, data: dict[str, Any]) -> dict[str, Any]:
        return data
