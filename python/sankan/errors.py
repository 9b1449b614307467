"""One exception for each of the library's statuses. The message is the library's."""


class Error(Exception):
    """The base of all that sankan raises."""


class ArgumentError(Error, ValueError):
    """An option or request that cannot be honoured."""


class FileError(Error, OSError):
    """A file could not be read or written."""


class FormatError(Error, ValueError):
    """Damaged or malformed input."""


class UnsupportedError(Error):
    """Well-formed input of a kind that sankan does not run."""


class OutOfMemoryError(Error, MemoryError):
    """The model or the request does not fit in memory."""


class ContextFullError(Error):
    """The context has no room."""


class NetworkError(Error, OSError):
    """The hub is out of reach, or refuses the model."""


class DeviceError(Error):
    """The GPU is missing or has failed."""


class ClosedError(Error, ValueError):
    """The model or stream was closed before or during the call."""
