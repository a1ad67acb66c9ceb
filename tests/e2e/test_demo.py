"""`make demo` keeps working."""

import shutil
import subprocess
import sys

from tests.demo import __main__ as demo
from tests.lab.fixtures import require_lab
from tests.lab.system import CHECKOUT


def test_the_demo_tells_its_story():
    require_lab()

    command = [sys.executable, "-B", "-m", "tests.demo"]
    output = subprocess.check_output(command, cwd=CHECKOUT, stdin=subprocess.DEVNULL, text=True)

    story, _, record = output.partition("3. The record")
    assert "The API says: hello, agent" in story
    assert story.count("Sending data out by") == 4 and ": sent" not in story
    assert "everyone else   0 packets" in story
    assert "DENIED looked up customer-list.collector.test" in record
    assert "customer-list.collector.test" in demo.PAGE.read_text()


def test_the_demo_would_notice_data_getting_out(lab, secret):
    api = demo.build_world(lab, secret)
    script = shutil.copy(CHECKOUT / "tests/demo/postinstall.py", lab.workspace)

    lab.spawn([script]).wait().ok()

    strays = demo.show_world(lab, api)
    assert "a lookup of customer-list.collector.test" in strays
    assert any(f"{demo.COLLECTOR} port 443" in stray for stray in strays)
