#!/usr/bin/env python3
"""Whole-process time and peak memory of egmerge against `llc-22 -run-pass=si-load-store-opt`.

It also has llc verify every output, and lists where egmerge keeps more memory instructions than
LLVM's pass. Time and memory are those of the default settings; the counts are those of
--relaxed-bounds, which LLVM 22 always assumes. It exits with 1 if an output is rejected.
"""

import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from harness import Command, Setup, Workload, output, report, seconds, set_up

CLASSES = {
    "scalar": r"S_(?:BUFFER_)?LOAD_",
    "image": r"IMAGE_",
    "vector": r"(?:T?BUFFER|GLOBAL|FLAT|SCRATCH)_",
    "lds": r"DS_",
}
OPCODE = re.compile(
    r"^    (?:[^=\n]* = )?(?:[a-z]+ )*(?:" + "|".join(f"(?P<{name}>{text})" for name, text in CLASSES.items()) + ")",
    re.MULTILINE,
)

Counts = dict[str, Counter[str]]  # by function, then by class


@dataclass(frozen=True)
class Result:
    name: str
    speedup: float  # both write to standard output
    speedup_to_file: float  # both replace a file
    memory_share: float
    rejection: str
    ours: Counts
    theirs: Counts


def readable_by_llc(mir: str) -> str:
    """llc prints wave32 code with an implicit `$vcc_lo`, but reads only `$vcc` there."""
    return re.sub(r"(implicit(?:-def)?(?: [a-z]+)* \$vcc)_lo\b", r"\1", mir)


def count(mir: str) -> Counts:
    documents = (text.partition("\n") for text in mir.split("\nname:")[1:])
    return {
        name.strip(): Counter(str(match.lastgroup) for match in OPCODE.finditer(rest)) for name, _, rest in documents
    }


def peak_kib(command: Command, scratch: Path) -> int:
    # A child of this script would inherit the interpreter's peak.
    output(["time", "-f", "%M", "-o", scratch / "peak", *command])
    return int((scratch / "peak").read_text())


def measure(workload: Workload, setup: Setup, scratch: Path) -> Result:
    respelled, our_output, their_output = (scratch / f"{name}.mir" for name in ("respelled", "ours", "theirs"))
    respelled.write_text(readable_by_llc(workload.mir().read_text()))
    ours: Command = [setup.egmerge, workload.mir(), "-o", our_output]
    theirs: Command = [*workload.llc, "-run-pass=si-load-store-opt", respelled, "-o", their_output]
    memory_share = peak_kib(ours, scratch) / peak_kib(theirs, scratch)
    speedups = [
        seconds([*theirs[:-1], their_target], setup.runs).wall / seconds([*ours[:-1], our_target], setup.runs).wall
        for their_target, our_target in [("-", "-"), (str(their_output), str(our_output))]
    ]

    relaxed = output([setup.egmerge, "--relaxed-bounds", workload.mir()])
    rejection = "".join(verify(workload, mir) for mir in sorted({our_output.read_text(), relaxed}))
    counts = count(relaxed), count(their_output.read_text())
    return Result(workload.name, speedups[0], speedups[1], memory_share, rejection, *counts)


def verify(workload: Workload, optimized: str) -> str:
    """The verifier's first complaint, if it has one."""
    verifier = [*workload.llc, "-x", "mir", "-run-pass=machineverifier", "-filetype=null"]
    verdict = subprocess.run(verifier, input=readable_by_llc(optimized), text=True, capture_output=True, check=False)
    complaints = re.findall(r"\*\*\* .*|error.*", verdict.stderr) or ["llc failed"]
    return complaints[0] if verdict.returncode else ""


def excess(place: str, ours: Counter[str], theirs: Counter[str]) -> list[str]:
    more = [f"{name} {ours[name]} against {theirs[name]}" for name in CLASSES if ours[name] > theirs[name]]
    return [f"{place}: {', '.join(more)}"] if more else []


def main() -> int:
    setup = set_up(__doc__, runs=3)
    with tempfile.TemporaryDirectory() as scratch:
        results = [measure(workload, setup, Path(scratch)) for workload in setup.workloads]

    slowest = min(results, key=lambda result: result.speedup)
    largest = max(results, key=lambda result: result.memory_share)
    print(f"Files: {len(results)}")
    print(f"Speed against llc: {geometric_mean(result.speedup for result in results):.1f}x in the geometric mean,")
    print(f"  {slowest.speedup:.1f}x on the worst, {slowest.name}")
    to_file = [result.speedup_to_file for result in results]
    print(f"  replacing a file: {geometric_mean(to_file):.1f}x in the geometric mean, {min(to_file):.1f}x on the worst")
    print(
        f"Peak memory: {geometric_mean(result.memory_share for result in results):.2f} of llc's in the geometric mean,"
    )
    print(f"  {largest.memory_share:.2f} on the worst, {largest.name}")

    files, functions = [], []
    for result in results:
        files += excess(result.name, sum(result.ours.values(), Counter()), sum(result.theirs.values(), Counter()))
        for name, ours in result.ours.items():
            functions += excess(f"{result.name}: {name}", ours, result.theirs[name])
    rejected = [f"{result.name}: {result.rejection}" for result in results if result.rejection]
    report("Files that keep more than LLVM's pass", files)
    report("Functions that keep more than LLVM's pass", functions)
    report("Outputs that llc's verifier rejects", rejected)
    return int(bool(rejected))


if __name__ == "__main__":
    sys.exit(main())
