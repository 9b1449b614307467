"""Getting model files."""

import os
import warnings
from pathlib import Path

from ._native import Listener, Progress, call, ffi, lib, to_string


def pull(
    name: str, *, update: bool = False, no_mmproj: bool = False, progress: Progress | None = None
) -> Path:
    """Makes sure that "OWNER/REPO[:TAG]" is in the Hugging Face cache, and gives its path. A cached
    model touches the network only with `update`. `progress` hears (file, bytes done, total)."""
    flags = lib.SANKAN_PULL_UPDATE * bool(update) | lib.SANKAN_PULL_NO_MMPROJ * bool(no_mmproj)
    result = ffi.new("char **")
    with Listener(progress) as listener:
        notice = call(lib.sankan_pull_with, to_string(name), flags, listener, ffi.NULL, result)
        path = ffi.gc(result[0], lib.sankan_free)
    if notice:
        warnings.warn(notice, stacklevel=2)
    return Path(os.fsdecode(ffi.string(path)))
