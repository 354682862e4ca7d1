"""The package's exceptions."""

import os
import re
from contextlib import suppress

_PLACE = re.compile(r"^(.+?):(\d+):(\d+): (?!warning:|note:)", re.MULTILINE)
_STATUS_REFUSED, _STATUS_FAULT = 1, 2


class Error(Exception):
    """The base of Kiln's exceptions. `path`, `line` and `column` are None unless it has a place in the source."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        place = _PLACE.search(message)
        self.path = place[1] if place else None
        self.line = int(place[2]) if place else None
        self.column = int(place[3]) if place else None


class CompileError(Error):
    """A program could not be read or compiled."""


class ArgumentError(Error, TypeError, ValueError):
    """A call was refused before anything ran."""


class Fault(Error, RuntimeError):
    """A kernel failed a check. The arrays that it writes are unspecified."""


class DeviceError(Error, RuntimeError):
    """A device is missing, has failed, or is out of memory."""


class CompileWarning(UserWarning):
    """The compiler's warnings."""


def _with_source_line(message: str) -> str:
    place = _PLACE.match(message)
    if place:
        with suppress(OSError, IndexError), open(place[1], "rb") as file:
            line = file.read().splitlines()[int(place[2]) - 1].decode("utf-8-sig", "replace")
            return f"{message}\n    {line.strip()}"
    return message


def from_status(status: int, message: bytes) -> Error:
    """The exception for a kiln_status."""
    kind = {_STATUS_REFUSED: ArgumentError, _STATUS_FAULT: Fault}.get(status, DeviceError)
    return kind(_with_source_line(os.fsdecode(message)))
