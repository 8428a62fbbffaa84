"""nginx on this machine, with a self-signed certificate and the server block of the manual."""

import contextlib
import re
import shutil
import socket
import ssl
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from tests.programs import free_port

MANUAL = Path(__file__).parents[1] / "docs/how-to/page.md"
SELF_SIGNED = (
    "req -x509 -newkey rsa:2048 -nodes -subj /CN=imfl -addext subjectAltName=IP:127.0.0.1 -keyout key -out pem"
)
TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


@contextlib.contextmanager
def tls_proxy(page_port):
    """Give the proxy's address, an SSL context that trusts it, and its log."""
    program = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
    if not program:
        pytest.skip("needs nginx")
    port = free_port()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)  # under root, its workers are another user
        subprocess.run(["openssl", *SELF_SIGNED.split()], cwd=folder, check=True, capture_output=True)
        block = re.search(r"```nginx\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)[1]
        block = block.replace(":8642", f":{page_port}").replace("listen 443", f"listen 127.0.0.1:{port}")
        block = block.replace("/etc/ssl/labels.", f"{folder}/")
        paths = "".join(f"{kind}_temp_path {kind};" for kind in TEMPORARY)
        (folder / "conf").write_text(f"daemon off; pid pid; error_log log; events {{}} http {{ {paths} {block} }}")
        with subprocess.Popen([program, "-p", folder, "-c", "conf", "-e", "log"]) as nginx:
            try:
                while not _is_open(port):
                    assert nginx.poll() is None, (folder / "log").read_text()
                    time.sleep(0.02)
                yield f"https://127.0.0.1:{port}", ssl.create_default_context(cafile=folder / "pem"), folder / "log"
            finally:
                nginx.terminate()


def _is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
