import signal
import threading
from concurrent.futures import ThreadPoolExecutor

from clined.core.events.run import ProcessId
from clined.host import processes


def test_a_process_whose_pid_names_no_process_any_more_is_passed_over():
    """A thread's id gets the errno that older kernels give for a process that is being reaped."""
    caught = []
    previous = signal.signal(signal.SIGUSR2, lambda number, frame: caught.append(number))
    try:
        with ThreadPoolExecutor(1) as pool:
            gone = ProcessId(pool.submit(threading.get_native_id).result(), "long ago")
            processes.send(gone, signal.SIGUSR2)
    finally:
        signal.signal(signal.SIGUSR2, previous)
    assert not caught
