"""What models can run on."""

from ._native import ffi, lib, names_of, read, to_text
from .results import Device

_KINDS = names_of("sankan_device_kind", "SANKAN_DEVICE_")


def devices() -> list[Device]:
    """This machine's processor and GPUs."""
    found = ffi.new("sankan_device[]", lib.sankan_list_devices(ffi.NULL, 0))
    count = min(lib.sankan_list_devices(found, len(found)), len(found))
    return [
        read(Device, one, kind=_KINDS[one.kind], problem=to_text(one.problem.message) or None)
        for one in found[0:count]
    ]
