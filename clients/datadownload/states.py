"""Which states are final, and what people call them."""

from google.protobuf.message import Message

from datadownload import v1


def task_has_ended(task: v1.Task) -> bool:
    return task.state >= v1.TASK_STATE_CANCELLED


def task_has_result(task: v1.Task) -> bool:
    """Whether a task that has ended is worth a ZIP, if only for the report."""
    if task.state in (v1.TASK_STATE_ERROR, v1.TASK_STATE_CANCELLED):
        return task.file_count > 0
    return task.state != v1.TASK_STATE_FAILED


def package_has_ended(package: v1.Package) -> bool:
    return package.state >= v1.PACKAGE_STATE_COMPLETE


def enum_word(message: Message, field: str = "state") -> str:
    """An enum field without its prefix, such as `partial_success`. Empty if it is unset."""
    number = getattr(message, field)
    enum = message.DESCRIPTOR.fields_by_name[field].enum_type
    if not number or enum is None:
        return ""
    if number not in enum.values_by_number:
        return str(number)
    prefix = enum.values_by_number[0].name.removesuffix("UNSPECIFIED")
    return enum.values_by_number[number].name.removeprefix(prefix).lower()
