# The module is made from sankan.h by declare.py.
from typing import Any

ffi: Any
