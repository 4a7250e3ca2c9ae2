"""Pretending that a device is another."""

from opsmith.devices import _placement


def limit(monkeypatch, name, **limits):
    """Make a device report other limits."""
    kind = type(_placement.resolve(name))
    construct = kind.__init__

    def limited(self, *args):
        construct(self, *args)
        self.limits = self.limits._replace(**limits)

    monkeypatch.setattr(kind, "__init__", limited)
