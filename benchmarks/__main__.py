"""Print the table of timings: `python -m benchmarks [text that a case's name must hold ...]`."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow
import pyarrow.csv

from benchmarks.cases import CASES, PEER_SHARES
from benchmarks.environments import peers_python, rscript
from benchmarks.python_peers import PEERS


def run(*command):
    """A fresh process with no compiled kernels on disk, whose last line is its result."""
    done = subprocess.run(
        command, env={**os.environ, "JAXORD_CACHE_DIR": ""}, capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def time_peers(case, folder):
    data, formula = case.data()
    parquet, text = Path(folder, "data.parquet"), Path(folder, "data.csv")
    if any(peer in PEERS for peer in case.peers):
        data.to_parquet(parquet)
    if any(peer not in PEERS for peer in case.peers):
        pyarrow.csv.write_csv(pyarrow.Table.from_pandas(data, preserve_index=False), text)
    for peer in case.peers:
        if peer in PEERS:
            command = peers_python(), "-m", "benchmarks.python_peers", peer, parquet
        else:
            package = peer.partition("::")[0]
            script = rscript(package if package in ("rms", "brglm2") else "main")
            command = script, Path(__file__).with_name("peers.R"), peer, text
        result = run(*map(str, command), formula)
        yield peer, result | {"seconds": result["seconds"] / PEER_SHARES.get(peer, 1)}


def row(number, case, folder):
    """The peer is the fastest of those that reach the same answer."""
    ours = run(sys.executable, "-m", "benchmarks.timing", str(number))
    cells = [
        case.name,
        f"{ours['first']:.2f}",
        f"{ours['seconds']:.3g}",
        f"{ours['megabytes']:.0f}",
    ]
    if not case.peers:
        return [*cells, "", "", ""]
    peers = dict(time_peers(case, folder))
    for peer, result in peers.items():
        print(f"{case.name}: {peer} {result}; jaxord's answer {ours['answer']}", file=sys.stderr)

    def differs(peer):
        return not abs(peers[peer]["answer"] / ours["answer"] - 1) <= case.agreement

    peer = min(peers, key=lambda name: (differs(name), peers[name]["seconds"]))
    seconds = peers[peer]["seconds"]
    ratio = seconds / ours["seconds"]
    name = peer + " (ANOTHER ANSWER)" * differs(peer)
    return [*cells, name, f"{seconds:.3g}", f"{ratio:.{int(ratio < 20) + int(ratio < 1)}f}×"]


if __name__ == "__main__":
    print("| work | first call, s | warm, s | MB | fastest peer | its s | ratio |")
    print("|---|--:|--:|--:|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for number, case in enumerate(CASES):
            if any(text in case.name for text in sys.argv[1:] or [""]):
                try:
                    print(f"| {' | '.join(row(number, case, folder))} |", flush=True)
                except FileNotFoundError as error:
                    print(f"Skipped {case.name}: {error}", file=sys.stderr)
