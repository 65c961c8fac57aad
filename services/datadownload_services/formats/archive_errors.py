"""Why an archive cannot be listed or read. Every message is fit to show to a user."""


class ArchiveError(Exception):
    """The base of every error about an archive's content."""


class NotAnArchive(ArchiveError):
    """The file is not a .tar.gz at all."""


class ArchiveDamaged(ArchiveError):
    """The archive is cut short or corrupt. What comes before the damage can still be read."""


class ArchiveTooLarge(ArchiveError):
    """The archive passes a limit."""


class MemberNotFound(ArchiveError):
    """No member has the path."""


class MemberNotAFile(ArchiveError):
    """The member is a folder, a link or a special file."""
