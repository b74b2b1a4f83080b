"""Time one piece of Python in this process: `python -m benchmarks.timing CASE [PEER]`."""

import json
import sys
import threading
import time
import warnings

import psutil


def best_time(work, budget=3.0, most=15):
    """The best of several runs, and the answer, which is called afterwards if it is a function."""
    times = []
    while len(times) < most and sum(times) < budget:
        start = time.perf_counter()
        answer = work()
        times.append(time.perf_counter() - start)
    return min(times), float(answer() if callable(answer) else answer)


def peak_megabytes(work):
    """How far the resident memory rises while `work` runs."""
    process, done = psutil.Process(), threading.Event()
    seen = [process.memory_info().rss]

    def watch():
        while not done.wait(0.002):
            seen.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        work()
    finally:
        done.set()
        watcher.join()
    return (max(seen) - seen[0]) / 1e6


def main(number, peer=None):
    from benchmarks.cases import CASES
    from benchmarks.python_peers import PEERS

    warnings.simplefilter("ignore")
    case = CASES[int(number)]
    data, formula = case.data()
    work = (lambda: PEERS[peer](data, formula)) if peer else case.ours(data, formula)
    start = time.perf_counter()
    work()
    first = time.perf_counter() - start
    megabytes = peak_megabytes(work)
    seconds, answer = best_time(work)
    print(
        json.dumps(
            {
                "first": first,
                "seconds": min(first, seconds),
                "answer": answer,
                "megabytes": megabytes,
            }
        )
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
