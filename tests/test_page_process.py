import subprocess
import sys

PROGRAM = """
import signal, time
from imfl_pl.page.process import _interrupt_once_on_sigterm

class Interrupted:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

_interrupt_once_on_sigterm()
try:
    Interrupted()
    time.sleep(20)
except KeyboardInterrupt:
    print("stopped")
"""


def test_an_interrupt_that_lands_in_a_finaliser_still_stops_the_process():
    ended = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert (ended.stdout.strip(), ended.stderr) == ("stopped", "")
