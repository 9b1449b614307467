"""The library, and how values, errors, callbacks and handles cross between it and Python."""

import atexit
import dataclasses
import os
import reprlib
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from . import errors
from ._ffi import ffi as ffi

Data: TypeAlias = Any  # one of cffi's values
StrPath: TypeAlias = str | os.PathLike[str]
Progress: TypeAlias = Callable[[str | None, int, int], object]
Record = TypeVar("Record")

# Never unloaded: an engine's threads may still be in it while the interpreter shuts down.
lib = ffi.dlopen(str(Path(__file__).with_name("libsankan.so")), ffi.RTLD_NODELETE)

_ERRORS: dict[int, type[errors.Error]] = {
    lib.SANKAN_E_ARGUMENT: errors.ArgumentError,
    lib.SANKAN_E_IO: errors.FileError,
    lib.SANKAN_E_FORMAT: errors.FormatError,
    lib.SANKAN_E_UNSUPPORTED: errors.UnsupportedError,
    lib.SANKAN_E_MEMORY: errors.OutOfMemoryError,
    lib.SANKAN_E_FULL: errors.ContextFullError,
    lib.SANKAN_E_NETWORK: errors.NetworkError,
    lib.SANKAN_E_DEVICE: errors.DeviceError,
    lib.SANKAN_E_CANCELLED: errors.ClosedError,
}
_STRING = ffi.typeof("const char *")
_PATH_MEMBERS = {"mmproj", "mtp", "draft_model", "cache_dir"}


def check(status: int, error: Data) -> None:
    if status:
        raise _ERRORS[status](to_text(error.message))


def call(function: Callable[..., int], *arguments: object) -> str:
    """Calls a function whose last parameter is a sankan_error. Returns any notice left there."""
    error = ffi.new("sankan_error *")
    status = function(*arguments, error)
    del arguments  # A traceback that is kept must not keep a handle open.
    check(status, error)
    return to_text(error.message)


class Listener:
    """A sankan_progress. What the function raises, or Ctrl-C, stops the job, and leaving the
    `with` block raises it again."""

    def __init__(self, function: Progress | None) -> None:
        raised: list[BaseException] = []

        def report(_context: Data, what: Data, done: int, total: int) -> bool:
            if function:
                function(to_text(what) if what else None, done, total)
            return True

        self._raised = raised
        self._callback = ffi.callback(
            "sankan_progress", report, error=False, onerror=lambda _, e, __: raised.append(e)
        )

    def __enter__(self) -> Data:
        return self._callback

    def __exit__(self, *_: object) -> None:
        if self._raised:
            raise self._raised.pop() from None


class Handle:
    """Owns one of the library's handles. A call under way holds a reference to the pointer, and
    the last reference closes it, so closing is safe from any thread at any time."""

    def __init__(self, kind: str, make: Callable[[Data], object]) -> None:
        """`make` writes a new sankan_`kind` to the place that it is given."""
        close = getattr(lib, f"sankan_{kind}_close")
        result = ffi.new(f"sankan_{kind} **")
        try:
            make(result)
        except BaseException:
            close(result[0])  # Ctrl-C is raised as the call returns, even if it has succeeded.
            raise
        self._pointer = ffi.gc(result[0], close)
        self._why_closed = f"the {'stream' if kind == 'stream' else 'model'} is closed"
        _handles[id(self)] = self

    def get(self) -> Data:
        pointer = self._pointer
        if pointer is None:
            raise errors.ClosedError(self._why_closed)
        return pointer

    def peek(self) -> Data:
        """The pointer, or None once it is closed."""
        return self._pointer

    def close(self) -> None:
        self._pointer = None

    def disown(self) -> None:
        """A forked process has none of the threads that using or closing it would wait for."""
        if self._pointer is not None:
            ffi.gc(self._pointer, None)
        self._pointer = None
        self._why_closed = "a model does not survive a fork; open it in the new process"


_handles: weakref.WeakValueDictionary[int, Handle] = weakref.WeakValueDictionary()


def _for_every_handle(action: Callable[[Handle], None]) -> None:
    for reference in _handles.valuerefs():
        if handle := reference():
            action(handle)


# Closing an engine is what writes the last conversations to its cache_dir.
atexit.register(_for_every_handle, Handle.close)
os.register_at_fork(after_in_child=lambda: _for_every_handle(Handle.disown))


def to_text(string: Data) -> str:
    return ffi.string(string).decode(errors="replace")


def to_bytes(text: str) -> bytes:
    """The library reads a lone surrogate as it does any ill-formed text."""
    return str.encode(text, errors="surrogatepass")


def _terminated(value: object, data: bytes) -> Data:
    if b"\0" in data:
        raise errors.ArgumentError(f"{reprlib.repr(value)} holds a null character")
    return ffi.new("char[]", data)


def to_string(text: str) -> Data:
    """Terminated UTF-8, whatever the locale."""
    if not isinstance(text, str):
        raise TypeError(f"expected a str, not {type(text).__name__}")
    return _terminated(text, to_bytes(text))


def to_path(path: StrPath) -> Data:
    """Terminated, and in the file system's encoding."""
    return _terminated(path, os.fsencode(path))


def from_path(string: Data) -> str:
    return os.fsdecode(ffi.string(string))


def names_of(enum: str, prefix: str) -> dict[int, Any]:
    """The enumeration's values, each with the rest of its name in lower case."""
    elements = ffi.typeof(enum).elements
    return {value: name.removeprefix(prefix).lower() for value, name in elements.items()}


class Struct:
    """A C struct, with all that its members point to."""

    def __init__(self, kind: str, start: Data = None) -> None:
        self.pointer = ffi.new(f"{kind} *", start)
        self._kept: list[Data] = []

    def keep(self, data: Data) -> Data:
        self._kept.append(data)
        return data

    def fill(self, values: Mapping[str, Any], inner: str | None = None) -> None:
        """Sets members, or those of an inner struct, by name. None leaves the default."""
        target = getattr(self.pointer, inner) if inner else self.pointer[0]
        for name, value in values.items():
            if value is None:
                continue
            is_string = ffi.typeof(ffi.addressof(target, name)).item is _STRING
            encode: Callable[[Any], Data] = to_path if name in _PATH_MEMBERS else to_string
            try:
                setattr(target, name, self.keep(encode(value)) if is_string else value)
            except OverflowError:
                raise errors.ArgumentError(f"{name} cannot be {value!r}") from None
            except TypeError:
                raise TypeError(f"{name} cannot be of type {type(value).__name__}") from None


def check_names(options: Mapping[str, object], *kinds: Any) -> None:
    """Refuses a keyword argument that none of these TypedDicts has."""
    for name in options:
        if not any(name in kind.__annotations__ for kind in kinds):
            raise TypeError(f"unexpected keyword argument {name!r}")


def select(options: Mapping[str, Any], kind: Any) -> dict[str, Any]:
    """The options that the TypedDict has."""
    return {name: value for name, value in options.items() if name in kind.__annotations__}


def read(kind: type[Record], struct: Data, /, **given: object) -> Record:
    """Copies a struct's members into the fields of a dataclass that have the same names."""

    def convert(field: dataclasses.Field[Any]) -> object:
        value = getattr(struct, field.name)
        if isinstance(field.type, type) and dataclasses.is_dataclass(field.type):
            return read(field.type, value)
        if isinstance(value, ffi.CData):
            decode = from_path if field.name in _PATH_MEMBERS else to_text
            return decode(value) if value else None
        return value

    fields = dataclasses.fields(kind)  # type: ignore[arg-type]
    return kind(**{f.name: convert(f) for f in fields if f.name not in given}, **given)
