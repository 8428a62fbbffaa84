"""The manual's nginx block lets through all that the page takes, and logs no secret."""

import httpx2
import pytest

from imfl_pl.page.guard import MOST_BYTES
from tests.page import page_of
from tests.proxy import tls_proxy


@pytest.mark.slow
def test_the_largest_request_passes_and_a_failure_logs_no_secret(project):
    with page_of(project) as expert:
        secret = expert.site.experts_secret
        port = expert.site.address.port
        with tls_proxy(port) as (url, certificates, _):
            body = b"{}".ljust(MOST_BYTES)
            reply = httpx2.post(f"{url}/{secret}/api/save", content=body, verify=certificates, trust_env=False)
            assert "lacks its kind" in reply.json()["error"]
    with tls_proxy(port) as (url, certificates, log):
        assert httpx2.get(f"{url}/{secret}/", verify=certificates, trust_env=False).status_code == 502
        assert secret not in log.read_text()
