"""Runs many jobs from many clients on one fleet, and measures status queries meanwhile and memory afterwards."""

import argparse
import json
import math
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import options, table
from .installation import binary
from .process import ENVIRONMENT, Failed

WORKERS = 2
ROWS, COLUMNS, STEPS = 20_000, 50, 10
# Every cell of row i is i + k, and the result is exact in doubles.
SCRIPT = f"""
X = (seq(1, {ROWS}) + $k) %*% matrix(1, 1, {COLUMNS})
total = 0
for (step in 1:{STEPS}) total = total + sum(X %*% matrix(step, {COLUMNS}, 1))
print(as.integer(total))
"""
PLACEMENTS = ["auto", "distributed"]
# Servers give memory back once they are idle.
SETTLE_SECONDS = 4
# What a server may keep: the C library holds on to a few pages for each thread that it has had.
KEPT_BYTES = 8e6
PLAIN_ENVIRONMENT = {name: value for name, value in ENVIRONMENT.items() if not name.startswith("MATLOOM_")}


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_binaries(parser)
    parser.add_argument("--jobs", type=options.count, default=200)
    parser.add_argument("--clients", type=options.count, default=20)
    parser.add_argument("--timeout", type=options.positive, default=300, help="seconds for one job (default 300)")
    parser.add_argument("--at-most", type=float, default=50, metavar="MS", help="fail if the percentile is above this")


@dataclass(frozen=True)
class Fleet:
    matloom: str
    address: str
    processes: dict[str, int]

    def client(self, *arguments: str, timeout: float) -> str:
        command = [self.matloom, *arguments, "--coordinator", self.address]
        try:
            done = subprocess.run(command, env=PLAIN_ENVIRONMENT, capture_output=True, text=True, timeout=timeout)
        except subprocess.TimeoutExpired:
            raise Failed(f"`matloom {arguments[0]}` ran past {timeout:g} s") from None
        if done.returncode:
            raise Failed(f"`matloom {arguments[0]}` ended with {done.returncode}:\n{done.stderr}")
        return done.stdout

    def memory(self) -> list[int]:
        """What each process has allocated and touched, without the pages of the binary."""
        fields = (Path(f"/proc/{pid}/statm").read_text().split() for pid in self.processes.values())
        return [(int(resident) - int(shared)) * os.sysconf("SC_PAGE_SIZE") for _, resident, shared, *_ in fields]

    def peaks(self) -> list[int]:
        """Each process's largest resident set so far, with the pages of the binary."""
        texts = (Path(f"/proc/{pid}/status").read_text() for pid in self.processes.values())
        return [1024 * int(re.findall(r"VmHWM:\s*(\d+)", text)[0]) for text in texts]


def wait_until(what: str, holds: Callable[[], object], timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while not holds():
        if time.monotonic() > deadline:
            raise Failed(f"waited {timeout:g} s in vain until {what}")
        time.sleep(0.05)


@contextmanager
def running_fleet(matloom: str, timeout: float) -> Iterator[Fleet]:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as servers:
        log = Path(folder, "log")
        stderr = servers.enter_context(log.open("a"))

        def start(*arguments: str) -> int:
            server = subprocess.Popen([matloom, *arguments], cwd=folder, env=PLAIN_ENVIRONMENT, stderr=stderr)
            servers.enter_context(server)
            servers.callback(server.kill)
            return server.pid

        def addresses() -> list[str]:
            return re.findall(r"listening on (\S+)\n", log.read_text())

        processes = {"coordinator": start("coordinator", "--state=state", "--listen=127.0.0.1:0")}
        wait_until("the coordinator listens", addresses, timeout)
        fleet = Fleet(matloom, addresses()[0], processes)
        for number in range(1, WORKERS + 1):
            processes[f"worker {number}"] = start("worker", f"--coordinator={fleet.address}", "--threads=1")

        def is_whole() -> bool:
            return len(json.loads(fleet.client("workers", "--json", timeout=timeout))) == WORKERS

        wait_until("the workers have joined", is_whole, timeout)
        yield fleet


def run_job(fleet: Fleet, k: int, timeout: float) -> None:
    placement = PLACEMENTS[k % len(PLACEMENTS)]
    printed = fleet.client("run", "-s", SCRIPT, f"--nvarg=k={k}", f"--exec={placement}", timeout=timeout)
    expected = (ROWS * (ROWS + 1) // 2 + ROWS * k) * COLUMNS * STEPS * (STEPS + 1) // 2
    if printed != f"{expected}\n":
        raise Failed(f"job {k} printed {printed!r}, not {expected}")


def one_round(fleet: Fleet, asker: str, args: argparse.Namespace) -> tuple[float, list[float]]:
    """The seconds of all the jobs, and the milliseconds of each status query meanwhile, in rising order."""
    with tempfile.TemporaryFile("w+") as times:
        with subprocess.Popen([asker, fleet.address], stdin=subprocess.PIPE, stdout=times) as asking:
            started = time.perf_counter()
            with ThreadPoolExecutor(args.clients) as clients:
                list(clients.map(lambda k: run_job(fleet, k, args.timeout), range(args.jobs)))
            seconds = time.perf_counter() - started
        times.seek(0)
        milliseconds = sorted(map(float, times))
    if asking.returncode or not milliseconds:
        raise Failed("the status queries failed, or the jobs ended before the first one")
    return seconds, milliseconds


def run(args: argparse.Namespace) -> int:
    asker = binary("matloom-bench-status", args.binaries)
    percentiles = []
    with running_fleet(binary("matloom", args.binaries), args.timeout) as fleet:
        memory = [fleet.memory()]
        table.header("round", "right jobs", "seconds", "status queries", "median, ms", "99th percentile", "slowest")
        # The second round tells a leak from what a process allocates once.
        for number in (1, 2):
            seconds, times = one_round(fleet, asker, args)
            percentiles.append(times[math.ceil(0.99 * len(times)) - 1])
            figures = (f"{figure:.1f}" for figure in (statistics.median(times), percentiles[-1], times[-1]))
            table.row(number, args.jobs, f"{seconds:.1f}", len(times), *figures)
            time.sleep(SETTLE_SECONDS)
            memory.append(fleet.memory())
        peaks = fleet.peaks()
    print()
    table.header("process", "memory at the start, MB", "after round 1", "after round 2", "peak")
    for name, *sizes in zip(fleet.processes, *memory, peaks, strict=True):
        table.row(name, *(f"{size / 1e6:.1f}" for size in sizes))
    kept = max(end - start for start, end in zip(memory[0], memory[-1], strict=True))
    return 0 if max(percentiles) <= args.at_most and kept <= KEPT_BYTES else 1
