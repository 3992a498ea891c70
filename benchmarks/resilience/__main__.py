"""python -m benchmarks.resilience [changes] [batches] [strain] [worst] [texts] [--scale 0.1]

Everything runs on loopback, and needs Linux and nginx. The exit status is 1 on any miss.
"""

import argparse
import sys

from benchmarks.resilience import batches, changes, strain, texts, worst

TRIALS = {"changes": changes, "batches": batches, "strain": strain, "worst": worst, "texts": texts}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("trials", nargs="*", help="all of them, unless named")
    parser.add_argument("--scale", type=float, default=1, help="a share of the full size, up to 1")
    chosen = parser.parse_args()
    if not set(chosen.trials) <= set(TRIALS) or not 0.01 <= chosen.scale <= 1:
        parser.error(f"the trials are {', '.join(TRIALS)}, and the scale is from 0.01 to 1")
    misses = 0
    for name in chosen.trials or TRIALS:
        print(f"\n{name}, at scale {chosen.scale:g}: {TRIALS[name].__doc__.splitlines()[0]}")
        for finding, held in TRIALS[name].run(chosen.scale):
            print(f"  {'ok  ' if held else 'MISS'}  {finding}", flush=True)
            misses += not held
    sys.exit(1 if misses else 0)


main()
