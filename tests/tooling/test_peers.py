"""A missing peer is a skip for a contributor, and a failure in CI."""

import pytest

SKIPS = {
    "import": "pytest.importorskip('absent_peer')\ndef test(): pass",
    "call": "def test(): pytest.skip('absent_peer')",
    "mark": "@pytest.mark.skipif(True, reason='absent_peer')\ndef test(): pass",
    "fixture": "@pytest.fixture\ndef peer(): pytest.skip('absent_peer')\ndef test(peer): pass",
}


@pytest.fixture
def run(pytester, monkeypatch):
    def run(source, required):
        monkeypatch.setenv("OPSMITH_REQUIRE_PEERS", required)
        monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        pytester.makepyfile(f"import pytest\nfrom peers import inapplicable\n{source}")
        return pytester.runpytest_inprocess("-p", "peers")

    return run


@pytest.mark.parametrize("source", SKIPS.values(), ids=SKIPS)
def test_a_contributor_gets_a_skip(run, source):
    run(source, required="").assert_outcomes(skipped=1)


@pytest.mark.parametrize("source", SKIPS.values(), ids=SKIPS)
def test_ci_gets_a_failure_that_names_the_peer(run, source):
    result = run(source, required="1")
    assert result.ret != 0
    result.stdout.fnmatch_lines(["*forbids this skip: *absent_peer*"])


def test_other_outcomes_stay(run):
    source = (
        "def test_passes(): pass\n"
        "def test_elsewhere(): pytest.skip(inapplicable('needs ARM64'))\n"
        "@pytest.mark.xfail\ndef test_known(): assert False\n"
    )
    run(source, required="1").assert_outcomes(passed=1, skipped=1, xfailed=1)
