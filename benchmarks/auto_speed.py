"""Time a whole `auto` run on Davidson against one plain scikit-learn fit of the same pipeline.

Run: python benchmarks/auto_speed.py
"""

import tempfile
import time

from studies import experiment_of, plain_pipeline

from evenhand.cli.app import run

TARGET = 10


def main() -> None:
    train = experiment_of("davidson").split(0).train
    pipeline = plain_pipeline()
    # Processor time, so that other work on the machine counts for neither side.
    start = time.process_time()
    pipeline.fit(train.texts, train.labels)
    middle = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        status = run(["debias", "dataset:davidson", "--infer", "dialect", "--out", folder])
    plain, whole = middle - start, time.process_time() - middle
    if status:
        raise SystemExit(status)
    print(f"one plain fit {plain:.1f} s; debias with auto, from file to report, {whole:.1f} s")
    print(f"auto takes {whole / plain:.1f} times as long (target: at most {TARGET})")


if __name__ == "__main__":
    main()
