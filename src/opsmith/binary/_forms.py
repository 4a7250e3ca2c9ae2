"""The device forms by name, since most programs never need their modules."""

from typing import Any

from opsmith._core.declaration import DeviceForm


def device_form(name: str) -> DeviceForm:
    def run(*arguments: Any) -> Any:
        from opsmith.binary import _on_device

        return getattr(_on_device, name)(*arguments)

    return run
