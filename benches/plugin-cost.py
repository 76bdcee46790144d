#!/usr/bin/env python3
"""CPU time of llc-22 with the plugin and its child against stock llc-22, on the workloads and on many functions.

It also checks that the plugin without rules gives the very assembly of llc without LLVM's pass, and
exits with 1 where it does not.
"""

import sys
import tempfile
from pathlib import Path

from harness import KINDS, LLC, Command, output, report, seconds, set_up

MODULE_SIZES = (1250, 2500, 5000)
OTHER_TRIALS = ("trials=none", "trials=all")


def many_kernels(count: int) -> str:
    """Kernels that each have a merge, and metadata of their own."""
    kernel = """
define amdgpu_kernel void @kernel{n}(ptr addrspace(4) %in, ptr addrspace(1) %out) {{
  %far = getelementptr i8, ptr addrspace(4) %in, i64 12
  %a = load i32, ptr addrspace(4) %in, !range !{n}
  %b = load i32, ptr addrspace(4) %far
  %sum = add i32 %a, %b
  store i32 %sum, ptr addrspace(1) %out
  ret void
}}
!{n} = !{{i32 0, i32 {limit}}}
"""
    return 'target triple = "amdgcn-amd-amdhsa"\n' + "".join(kernel.format(n=n, limit=n + 2) for n in range(count))


def line(label: str, times: list[tuple[float, float]]) -> str:
    stock, plugged = (sum(column) for column in zip(*times, strict=True))
    return f"{label:24} {stock:8.2f} s {plugged:8.2f} s {plugged / stock:6.2f}x"


def main() -> int:
    setup = set_up(__doc__, runs=1)
    load = ["-load", output([setup.egmerge, "plugin", "--llc", LLC]).strip()]

    def cpu_time(*llc: str | Path) -> float:
        return seconds([*llc, "-o", "/dev/null"], setup.runs).cpu

    def both_ways(llc: Command) -> tuple[float, float]:
        return cpu_time(*llc), cpu_time(*llc, *load)

    times: dict[str, list[tuple[float, float]]] = {kind: [] for kind in (*KINDS, "all", *OTHER_TRIALS)}
    different = []
    for workload in setup.workloads:
        llc: Command = [*workload.llc, workload.ir]
        times["all"].append(both_ways(llc))
        times[workload.kind].append(times["all"][-1])
        for trials in OTHER_TRIALS:
            times[trials].append((times["all"][-1][0], cpu_time(*llc, *load, f"-egmerge-{trials}")))
        idle = output([*llc, *load, "-egmerge-no-default-rules", "-o", "-"])
        if idle != output([*llc, "-mattr=-load-store-opt", "-o", "-"]):
            different.append(workload.name)

    print(f"{'':24} {'stock':>10} {'plugin':>10}")
    print(*(line(f"{kind}, {len(pairs)} files", pairs) for kind, pairs in times.items() if pairs), sep="\n")
    with tempfile.NamedTemporaryFile(suffix=".ll") as module:
        for count in MODULE_SIZES:
            Path(module.name).write_text(many_kernels(count))
            print(line(f"{count} functions", [both_ways([LLC, "-mcpu=gfx1030", module.name])]))
    report("Files that differ without rules", different)
    return int(bool(different))


if __name__ == "__main__":
    sys.exit(main())
