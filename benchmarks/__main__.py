"""Print the table of timings: `python -m benchmarks [text that a case's name must hold ...]`."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow
import pyarrow.csv

from benchmarks.cases import CASES
from benchmarks.python_peers import PEERS
from benchmarks.r_environments import rscript


def run(*command):
    """A fresh process with no compiled kernels on disk, whose last line is its result."""
    done = subprocess.run(
        command, env={**os.environ, "JAXORD_CACHE_DIR": ""}, capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def time_peers(number, case, folder):
    if any(peer not in PEERS for peer in case.peers):
        data, formula = case.data()
        pyarrow.csv.write_csv(
            pyarrow.Table.from_pandas(data, preserve_index=False), path := Path(folder, "data.csv")
        )
    for peer in case.peers:
        if peer in PEERS:
            yield peer, run(sys.executable, "-m", "benchmarks.timing", str(number), peer)
        else:
            package = peer.partition("::")[0]
            script = rscript(package if package in ("rms", "brglm2") else "main")
            yield (
                peer,
                run(script, str(Path(__file__).with_name("peers.R")), peer, str(path), formula),
            )


def row(number, case, folder):
    ours = run(sys.executable, "-m", "benchmarks.timing", str(number))
    cells = [
        case.name,
        f"{ours['first']:.2f}",
        f"{ours['seconds']:.3g}",
        f"{ours['megabytes']:.0f}",
    ]
    peers = dict(time_peers(number, case, folder))
    for peer, result in peers.items():
        print(f"{case.name}: {peer} {result}; jaxord's answer {ours['answer']}", file=sys.stderr)
    if not peers:
        return [*cells, "", "", "", "", ""]
    peer = min(peers, key=lambda name: peers[name]["seconds"])
    seconds = peers[peer]["seconds"] / case.peer_share
    ratio = seconds / ours["seconds"]
    same = abs(peers[peer]["answer"] - ours["answer"]) <= case.agreement * abs(ours["answer"])
    target = f"{case.target}×{'' if ratio >= case.target else ', missed'}"
    return [
        *cells,
        peer + " (ANOTHER ANSWER)" * (not same),
        f"{seconds:.3g}",
        f"{peers[peer]['megabytes']:.0f}",
        f"{ratio:.{int(ratio < 20)}f}×",
        target,
    ]


if __name__ == "__main__":
    print(
        "| work | first call, s | warm, s | MB | fastest peer | its s | its MB | ratio | target |"
    )
    print("|---|--:|--:|--:|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for number, case in enumerate(CASES):
            if any(text in case.name for text in sys.argv[1:] or [""]):
                try:
                    print(f"| {' | '.join(row(number, case, folder))} |", flush=True)
                except FileNotFoundError as error:
                    print(f"Skipped {case.name}: {error}", file=sys.stderr)
