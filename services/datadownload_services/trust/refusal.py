"""How the rules say no."""


class Refusal(Exception):
    """The reply is not this whole day, or is ambiguous. The message says what would settle it."""
