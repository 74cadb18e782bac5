import os
import shutil
import uuid

import hypothesis
import pytest

import servers

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")
pytest.register_assert_rewrite("annotated", "support")

# No test is to find a developer's keys, or to go through a proxy.
for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "AZURE_"))]:
    del os.environ[name]
os.environ["NO_PROXY"] = os.environ["no_proxy"] = servers.HOST


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def s3_port(tmp_path_factory):
    if not shutil.which("weed"):
        give_up = pytest.fail if os.environ.get("BPMAT_TEST_S3") else pytest.skip
        give_up("SeaweedFS's weed is not on the PATH")
    with servers.seaweed(tmp_path_factory.mktemp("s3")) as port:
        yield port


@pytest.fixture
def s3(s3_port):
    """A proxy of the test's own, with the `options` that lead there and a fresh `prefix`."""
    with servers.Proxy(s3_port) as proxy:
        proxy.options = {"endpoint": proxy.url, **servers.KEYS}
        proxy.prefix = f"s3://{servers.BUCKET}/{uuid.uuid4().hex}"
        yield proxy


@pytest.fixture
def bucket(s3, monkeypatch):
    """The prefix of `s3`, which the environment leads to."""
    for name, value in s3.options.items():
        monkeypatch.setenv(f"AWS_{name.upper()}", value)
    return s3.prefix


@pytest.fixture(scope="session")
def client(tmp_path_factory):
    """Two worker processes, which start in another directory than any test."""
    distributed = pytest.importorskip("distributed")
    settings = {
        "host": servers.HOST,
        "dashboard_address": f"{servers.HOST}:0",
        "threads_per_worker": 1,
    }
    with (
        distributed.LocalCluster(
            n_workers=2, local_directory=tmp_path_factory.mktemp("dask"), **settings
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client
