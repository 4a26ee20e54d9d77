"""Compares one thread with two, and a tenth of the size with full size, in time and in peak memory.

Sizes are compared on two threads. Peak memory is the whole process's resident memory, data generation included.
The allowance is 1.3 times the matrices that the script keeps alive, plus 100 MB.
"""

import argparse

from . import options, table
from .installation import script
from .process import alternate, middle
from .race import NAMES


def sparse(rows: float, entries: float) -> float:
    return 8 * rows + 12 * entries


# At scale 1: the variables that outlast an iteration, and the result of a product of two large matrices. What fusion
# or an update in place can avoid is not counted. All but a few megabytes grow in proportion to the scale.
ALIVE_BYTES = {
    "block_assignment": 8 * (6000**2 + 2 * 50_000),
    "convolutional_network": 8 * 1920 * (784 + 10),
    "edit_distance": 8 * 1001**2,
    "factorization": 2 * sparse(100_000, 5e6) + 8 * 120_000 * 20,
    "grid_search": 8 * 2 * 30_000 * 101,
    "kmeans": 8 * 1e6 * 50,
    "linreg_cg": 8 * 200_000 * 501,
    "linreg_direct": 8 * (100_000 * 1001 + 1000**2),
    # The counted entries of the second iteration's operand and product, which are the largest.
    "markov_clustering": sparse(100_000, 1_676_263) + sparse(100_000, 24_849_187),
    "matmul": 8 * 3 * 4000**2,
    "minibatch_network": 8 * 64_000 * (400 + 10),
    "option_pricing": 8 * 3 * 1e7,
    "pagerank": sparse(1e6, 1e7) + 8 * 2 * 1e6,
    "rank_and_tabulate": 8 * 5e6 * (1 + 3 + 1 + 2),
    "softmax_regression": 8 * 500_000 * (100 + 10),
    "stencil": 8 * 3000**2,
}
# Work grows as this power of the scale, where that is not 1.
WORK_EXPONENT = {"matmul": 1.5}


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_engine(parser)
    options.add_scale(parser)
    options.add_names(parser, NAMES)


def run(args: argparse.Namespace) -> int:
    engine, status = options.engine(args), 0
    table.header(
        "workload", "1 thread, s", "2 threads, s", "speed-up", "a tenth, s", "time grows", "work grows",
        "peak at a tenth, MB", "peak, MB", "alive, MB", "peak / allowance",
    )
    for workload in args.names:
        settings = {"one": (1, args.scale), "two": (2, args.scale), "tenth": (2, args.scale / 10)}
        commands = {
            name: [*engine, "--threads", str(threads), *script(workload, scale=scale)]
            for name, (threads, scale) in settings.items()
        }
        runs, failures = alternate(commands, args.repeat, args.timeout)
        if failures:
            table.row(workload, *(failure.cell for failure in failures.values()))
            status = 1
            continue
        one, two, tenth = (middle(runs[name]) for name in settings)
        alive = ALIVE_BYTES[workload] * args.scale
        table.row(
            workload, f"{one.seconds:.3f}", f"{two.seconds:.3f}", f"{one.seconds / two.seconds:.2f}",
            f"{tenth.seconds:.3f}", f"{two.seconds / tenth.seconds:.1f}", f"{10 ** WORK_EXPONENT.get(workload, 1):.1f}",
            *map(table.megabytes, (tenth.peak_bytes, two.peak_bytes, alive)),
            f"{two.peak_bytes / (1.3 * alive + 100e6):.2f}",
        )
    return status
