"""Time one case in this process: `python -m benchmarks.timing CASE`."""

import json
import sys
import threading
import time
import warnings

import psutil


def best_time(work, budget=2.0, most=50):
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


def report(work, is_peer=False):
    """Print the first call's time, and the best. A peer that takes many seconds runs only once."""
    warnings.simplefilter("ignore")
    answers, start = [], time.perf_counter()
    megabytes = peak_megabytes(lambda: answers.append(work()))
    seconds = first = time.perf_counter() - start
    answer = float(answers[0]() if callable(answers[0]) else answers[0])
    if not is_peer or first < 8:
        megabytes = peak_megabytes(work)
        seconds, answer = best_time(work)
    result = {"first": first, "seconds": seconds, "answer": answer, "megabytes": megabytes}
    print(json.dumps(result))


if __name__ == "__main__":
    from benchmarks.cases import CASES

    case = CASES[int(sys.argv[1])]
    report(case.ours(*case.data()))
