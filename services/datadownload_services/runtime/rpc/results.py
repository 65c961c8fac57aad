"""The outcomes of a batch of writes, as messages and back."""

from datadownload import v1
from datadownload.errors import ApiError, error_class


def result_of(outcome: v1.Document | ApiError) -> v1.WriteResult:
    if isinstance(outcome, v1.Document):
        return v1.WriteResult(document=outcome)
    error = v1.WriteError(status=outcome.status, message=outcome.message, reason=outcome.reason)
    return v1.WriteResult(error=error)


def outcome_of(result: v1.WriteResult) -> v1.Document | ApiError:
    if result.HasField("document"):
        return result.document
    return error_class(result.error.status)(result.error.message, reason=result.error.reason)
