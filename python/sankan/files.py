"""Getting and converting model files."""

import warnings
from pathlib import Path

from ._native import (
    Listener,
    Progress,
    StrPath,
    Struct,
    call,
    ffi,
    from_path,
    lib,
    to_path,
    to_string,
    to_text,
)


def pull(
    name: str, *, update: bool = False, no_mmproj: bool = False, progress: Progress | None = None
) -> Path:
    """Makes sure that "OWNER/REPO[:TAG]" is in the Hugging Face cache, and gives its path. A cached
    model touches the network only with `update`. `progress` hears (file, bytes done, total)."""
    flags = lib.SANKAN_PULL_UPDATE * bool(update) | lib.SANKAN_PULL_NO_MMPROJ * bool(no_mmproj)
    result = ffi.new("char **")
    with Listener(progress) as listener:
        notice = call(lib.sankan_pull, to_string(name), flags, listener, ffi.NULL, result)
        path = ffi.gc(result[0], lib.sankan_free)
    if notice:
        warnings.warn(notice, stacklevel=2)
    return Path(from_path(path))


def convert(
    input: StrPath,
    output: StrPath,
    *,
    type: str | None = None,
    mtp: StrPath | None = None,
    mmproj: StrPath | None = None,
    no_mmproj: bool = False,
    n_threads: int | None = None,
    progress: Progress | None = None,
) -> list[str]:
    """Writes a model as a .gguf file, a .ninfer file or else an MLX folder. Gives a line for each
    thing that was rounded, left out, or kept in a further file."""
    options = Struct("sankan_convert_options")
    options.fill(
        {"type": type, "mtp": mtp, "mmproj": mmproj, "no_mmproj": no_mmproj, "n_threads": n_threads}
    )
    result = ffi.new("char **")
    with Listener(progress) as listener:
        options.fill({"progress": listener})
        call(lib.sankan_convert, to_path(input), to_path(output), options.pointer, result)
        notes = ffi.gc(result[0], lib.sankan_free)
    return to_text(notes).splitlines() if notes else []
