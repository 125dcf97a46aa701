"""Errors as they cross the bus, so that the caller gets the one that the service raised."""

from threadline import errors
from threadline.core.values import Failure

# The first match counts, so a subclass comes before its base.
_KINDS: dict[str, type[errors.ThreadlineError]] = {
    "too_large": errors.TooLargeError,
    "invalid": errors.InvalidError,
    "erased": errors.ErasedError,
    "conflict": errors.ConflictError,
    "store_full": errors.StoreFullError,
    "unavailable": errors.UnavailableError,
    "newer_format": errors.NewerFormatError,
    "damaged": errors.DamagedError,
    "internal": errors.ThreadlineError,
}


def as_failure(error: errors.ThreadlineError) -> Failure:
    code = next(code for code, kind in _KINDS.items() if isinstance(error, kind))
    return Failure(code, str(error), retryable=isinstance(error, errors.UnavailableError))


def as_error(failure: Failure) -> errors.ThreadlineError:
    return _KINDS.get(failure.code, errors.ThreadlineError)(failure.message)
