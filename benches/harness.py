"""What the whole-process benchmarks share: their options, the workloads and a stopwatch."""

import argparse
import os
import random
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
LLC = "llc-22"
KINDS = ("compute", "graphics")

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Workload:
    """One IR file, named NAME.CPU.ll in the folder of its kind."""

    ir: Path

    @property
    def kind(self) -> str:
        return self.ir.parent.name

    @property
    def name(self) -> str:
        return f"{self.kind}/{self.ir.stem}"

    @property
    def llc(self) -> list[str]:
        return [LLC, f"-mcpu={self.ir.stem.rpartition('.')[2]}"]

    def mir(self) -> Path:
        """The MIR that LLVM's pass is given. It is made on first use."""
        path = self.ir.parent.parent / "mir" / f"{self.kind[0]}-{self.ir.stem}.mir"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            output([*self.llc, "-stop-before=si-load-store-opt", self.ir, "-o", path.with_suffix(".part")])
            path.with_suffix(".part").rename(path)
        return path


@dataclass(frozen=True)
class Setup:
    egmerge: Path
    workloads: list[Workload]
    runs: int


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def set_up(description: str | None, runs: int) -> Setup:
    """Read the command line, and build what it does not name."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--workloads", type=Path, default=ROOT / "target/workloads", help="their folder; built if it lacks them"
    )
    parser.add_argument("--sample", type=positive, metavar="N", help="use N files, the same on every run")
    parser.add_argument("--runs", type=positive, default=runs, help="how many timed runs; the fastest counts")
    parser.add_argument("--egmerge", type=Path, help="the executable [default: a release build of this tree]")
    args = parser.parse_args()

    if not any(args.workloads.glob("graphics/*.ll")):
        subprocess.run([ROOT / "benches/workloads/build.sh", args.workloads], check=True)
    if args.egmerge is None:
        subprocess.run(["cargo", "build", "--release", "--target-dir", ROOT / "target"], cwd=ROOT, check=True)
    files = sorted(path for kind in KINDS for path in args.workloads.glob(f"{kind}/*.ll"))
    chosen = sorted(random.Random(0).sample(files, min(args.sample or len(files), len(files))))
    egmerge = args.egmerge or ROOT / "target/release/egmerge"
    return Setup(egmerge.resolve(), [Workload(path) for path in chosen], args.runs)


def output(command: Command) -> str:
    """The standard output of a command that must succeed."""
    done = subprocess.run(command, text=True, capture_output=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout


class Seconds(NamedTuple):
    wall: float
    cpu: float  # user and system, of all threads and children


def seconds(command: Command, runs: int) -> Seconds:
    """The shortest times of the whole process. Its standard output is discarded."""
    words = [str(word) for word in command]
    discard = (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        _, status, usage = os.wait4(os.posix_spawnp(words[0], words, os.environ, file_actions=[discard]), 0)
        times.append(Seconds(time.perf_counter() - start, usage.ru_utime + usage.ru_stime))
        if status:
            sys.exit(f"{' '.join(words)} failed")
    return Seconds(min(run.wall for run in times), min(run.cpu for run in times))


def report(title: str, lines: Sequence[str]) -> None:
    print(f"{title}: {len(lines)}", *(f"  {line}" for line in lines), sep="\n")
