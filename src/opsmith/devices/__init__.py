"""Arrays on OpenCL devices, through PyOpenCL, and on CUDA devices, through CuPy.

Neither library is loaded until a device is used.
"""

from opsmith.devices import _calls
from opsmith.devices._placement import list_devices, to_device

__all__ = ["list_devices", "to_device"]

_calls.register()
