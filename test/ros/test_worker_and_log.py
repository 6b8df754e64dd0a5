import logging
import queue
import subprocess
import sys
import threading

from icp_registration.ros.log import QuietLog
from icp_registration.ros.worker import Worker


def test_a_busy_worker_keeps_only_the_newest_item_and_survives_a_failure():
    taken, failures, proceed = queue.Queue(), queue.Queue(), threading.Event()

    def handle(item):
        taken.put(item)
        proceed.wait(30)
        return 1 / item

    worker = Worker("test", handle, failures.put, held=True)
    assert [worker.offer(9), worker.offer(0)] == [False, True] and taken.empty()
    worker.release()
    assert taken.get(timeout=30) == 0
    assert [worker.offer(item) for item in (1, 2, 3)] == [False, True, True]
    proceed.set()
    assert taken.get(timeout=30) == 3
    worker.close()
    assert "ZeroDivisionError" in failures.get_nowait() and taken.empty()


def test_one_fault_is_logged_once_and_does_not_hide_another(caplog):
    log = QuietLog(logging.getLogger())
    for text in "only 12 matches, 0.5 m", "only 1,300 matches, 1e-05 m", "no field 'x'":
        log.warn(text)
    assert caplog.messages == ["only 12 matches, 0.5 m", "no field 'x'"]


def test_a_signal_that_lands_in_a_destructor_still_ends_the_block():
    script = """
import signal, time
from icp_registration.ros.process import Interruption

class Unlucky:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

with Interruption().abandoning():
    Unlucky()
    for _ in range(500):
        time.sleep(0.01)
    print("it went on")
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "")
