"""A pytest plug-in: with OPSMITH_REQUIRE_PEERS=1, a test fails where it would have skipped.

A peer is whatever a test needs besides opsmith: a package, a program, a device or a model. CI
installs them all, so a skip there hides a test that no longer runs. The rule holds for every way of
skipping. Only a skip that no installation could prevent passes, by an `inapplicable` reason.
"""

import os

import pytest

_INAPPLICABLE = "does not apply: "


def inapplicable(why):
    """Return the reason for a skip that the platform, the CPU or the kind of build calls for."""
    return _INAPPLICABLE + why


def _refuse_skip(report):
    is_skip = report.skipped and not hasattr(report, "wasxfail")
    if is_skip and os.environ.get("OPSMITH_REQUIRE_PEERS") == "1":
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if not reason.startswith(_INAPPLICABLE):
            report.outcome = "failed"
            report.longrepr = f"OPSMITH_REQUIRE_PEERS forbids this skip: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _refuse_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _refuse_skip((yield))
