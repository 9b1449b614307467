"""Usage: declare.py HEADER MODULE

Turns sankan.h into a cffi module, so that the binding's declarations are always the library's.
"""

import re
import sys
from pathlib import Path

import cffi


def main(header: str, module: str) -> None:
    source = Path(header).read_text(encoding="utf-8")
    # cffi has no preprocessor, and the header declares nothing that needs one.
    source = re.sub(r"^#ifdef __cplusplus\n.*?^#endif", "", source, flags=re.M | re.S)
    ffi = cffi.FFI()
    ffi.cdef(re.sub(r"^#.*", "", source, flags=re.M))
    ffi.set_source("sankan._ffi", None)
    ffi.emit_python_code(module)


if __name__ == "__main__":
    main(*sys.argv[1:])
