"""`opsmith info`."""

from .._running.environment import describe_installation


def command() -> None:
    """Show the version, instruction set, threads, devices and peers."""
    for heading, text in describe_installation().items():
        print(f"{heading:<10}{text}")
