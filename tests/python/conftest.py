"""Set-up shared by all tests. Nothing here may reach past loopback."""

import atexit
import os
import shutil
import tempfile

import pytest

_SCRATCH = tempfile.mkdtemp(prefix="reelset-tests-")
_OWNER = os.getpid()
atexit.register(lambda: os.getpid() == _OWNER and shutil.rmtree(_SCRATCH, ignore_errors=True))

_STORES = ("AWS_", "AZURE_", "GOOGLE_", "CLOUDSDK_", "SERVICE_ACCOUNT", "STORAGE_EMULATOR_")
for _name in [n for n in os.environ if n.startswith(("HF_", "HUGGING_", "REELSET_", *_STORES))]:
    del os.environ[_name]
os.environ.update(
    # Nothing listens on the discard port, so a test that starts no server fails at once.
    HF_ENDPOINT="http://127.0.0.1:9",
    HF_HOME=f"{_SCRATCH}/huggingface",
    XDG_CACHE_HOME=f"{_SCRATCH}/cache",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_DISABLE_XET="1",
    HF_UPDATE_DOWNLOAD_COUNTS="0",
    HF_DATASETS_DISABLE_PROGRESS_BARS="1",
    AWS_ENDPOINT="http://127.0.0.1:9",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    AWS_METADATA_ENDPOINT="http://127.0.0.1:9",
    AWS_EC2_METADATA_SERVICE_ENDPOINT="http://127.0.0.1:9",
    GCE_METADATA_HOST="127.0.0.1:9",
    GCE_METADATA_IP="127.0.0.1:9",
    AWS_CONFIG_FILE=f"{_SCRATCH}/aws/config",
    AWS_SHARED_CREDENTIALS_FILE=f"{_SCRATCH}/aws/credentials",
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test",
    AWS_EC2_METADATA_DISABLED="true",
    RAY_USAGE_STATS_ENABLED="0",
    DO_NOT_TRACK="1",
)

from servers import hub, s3, site  # noqa: E402, F401
from store_server import store  # noqa: E402, F401
from support import SHARED  # noqa: E402


@pytest.fixture
def tmp_path(tmp_path, request):
    """Emptied unless its test fails, or a run would leave gigabytes behind.

    pytest's own retention policy would give the folder's name to the next test, and caches that go
    by path would then tie the two together.
    """
    failures = request.session.testsfailed
    yield tmp_path
    if request.session.testsfailed == failures:
        shutil.rmtree(tmp_path, ignore_errors=True)
        tmp_path.mkdir(exist_ok=True)


def pytest_collection_modifyitems(items):
    """Tag the tests that are skipped where the corpora are absent, for the summary below."""
    for item in items:
        if any("corpora" in mark.kwargs.get("reason", "") for mark in item.iter_markers("skipif")):
            item.user_properties.append(("corpora", True))


def pytest_terminal_summary(terminalreporter):
    """Say whether the corpora ran, since a run passes without them."""
    counts = {}
    for outcome in ("passed", "failed"):
        reports = terminalreporter.getreports(outcome)
        counts[outcome] = sum(("corpora", True) in report.user_properties for report in reports)
    if not SHARED.exists():
        line = f"The corpora did not run: the folder {SHARED} is absent."
    elif not any(counts.values()):
        line = f"The corpora in {SHARED} did not run: this run reached none of their tests."
    else:
        line = f"The corpora in {SHARED} ran: {counts['passed']} passed, {counts['failed']} failed."
    terminalreporter.write_line(line)
