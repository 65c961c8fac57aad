"""The limit on the length of a text in a request."""

from datadownload.errors import InvalidArgument


def check_length(field: str, text: str, most: int) -> str:
    if len(text) > most:
        problem = f"has more than {most:,} characters"
        raise InvalidArgument.of(field, problem).because("TOO_LONG", most=most)
    return text
