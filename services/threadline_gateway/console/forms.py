"""Reading what a page's form sends."""

from typing import Any
from urllib.parse import parse_qsl

import msgspec

from threadline.core.values import MAX_DEPTH
from threadline.errors import InvalidError
from threadline_gateway.context import Request
from threadline_gateway.incoming import raw_body

MAX_FIELDS = 500


class Form:
    def __init__(self, fields: list[tuple[str, str]]) -> None:
        # Browsers send every line break as CRLF.
        self._fields = [(name, value.replace("\r\n", "\n")) for name, value in fields]

    def all(self, name: str) -> list[str]:
        return [value for each, value in self._fields if each == name]

    def text(self, name: str) -> str:
        """Empty if the field is missing."""
        return next(iter(self.all(name)), "")

    def required(self, name: str) -> str:
        if not (value := self.text(name)).strip():
            raise InvalidError(f"Fill in the {name}.")
        return value

    def json(self, name: str, form: Any = Any, label: str | None = None) -> Any:
        """The field's text read as JSON of the type `form`, which also reads numbers. None if it is empty."""
        if not (text := self.text(name).strip()):
            return None
        try:
            return msgspec.json.decode(text, type=form)
        except msgspec.DecodeError as error:
            raise InvalidError(f"Correct the {label or name}. {str(error)[:300]}.") from None
        except RecursionError:
            raise InvalidError(f"The {label or name} nests deeper than the limit of {MAX_DEPTH} levels.") from None


async def read_form(request: Request) -> Form:
    """The body has the size and time limits of any other request."""
    body = await raw_body(request)
    try:
        return Form(parse_qsl(body.decode(), keep_blank_values=True, errors="strict", max_num_fields=MAX_FIELDS))
    except ValueError:
        raise InvalidError(f"A form must be URL-encoded UTF-8, with at most {MAX_FIELDS} fields.") from None
