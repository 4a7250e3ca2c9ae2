import pytest


@pytest.fixture
def download():
    """Return a file of a Hugging Face repository, or skip."""
    hub = pytest.importorskip("huggingface_hub")

    def download(repository, filename):
        try:
            return hub.hf_hub_download(repository, filename)
        except OSError as error:
            pytest.skip(f"cannot download {filename} of {repository}: {error}")

    return download
