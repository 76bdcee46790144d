#!/usr/bin/env python3
"""What `egmerge check` says of LLVM's own pass on the workloads, and of egmerge's output.

LLVM's output is that of a real compile, stopped after si-load-store-opt. It exits with 1 unless all of
egmerge's output is proved.
"""

import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from harness import Command, Workload, output, report, set_up

VERDICTS = ("proved", "refuted", "unknown")
MODES = {"default": [], "--relaxed-bounds": ["--relaxed-bounds"]}


def merged_by_llc(workload: Workload) -> Path:
    """The MIR that LLVM's pass leaves. It is made on first use."""
    path = workload.ir.parent.parent / "merged" / workload.mir().name
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        path.write_text(output([*workload.llc, "-stop-after=si-load-store-opt", workload.ir, "-o", "-"]))
    return path


def judge(check: Command, counts: Counter[str], reasons: Counter[str]) -> None:
    done = subprocess.run(check, text=True, capture_output=True, check=False)
    if not done.stdout:
        sys.exit(done.stderr)
    counts.update(
        {verdict: int(number) for number, verdict in re.findall(r"(\d+) (\w+)", done.stdout.splitlines()[-1])}
    )
    findings = re.findall(r"^(refuted|unknown): .*?: (.*)", done.stdout, re.MULTILINE)
    reasons.update(f"{verdict}: {re.sub(r'`.*`|-?[0-9]+', '_', message)}" for verdict, message in findings)


def main() -> int:
    setup = set_up(__doc__, runs=1)
    counts: dict[tuple[str, str], Counter[str]] = {
        (who, mode): Counter() for who in ("LLVM", "egmerge") for mode in MODES
    }
    reasons: dict[tuple[str, str], Counter[str]] = {row: Counter() for row in counts}
    with tempfile.TemporaryDirectory() as scratch:
        ours = Path(scratch) / "ours.mir"
        for workload in setup.workloads:
            for mode, flags in MODES.items():
                output([setup.egmerge, *flags, "--no-check", workload.mir(), "-o", ours])
                for who, after in (("LLVM", merged_by_llc(workload)), ("egmerge", ours)):
                    check: Command = [setup.egmerge, "check", *flags, workload.mir(), after]
                    judge(check, counts[who, mode], reasons[who, mode])
    for row, found in counts.items():
        title = f"{', '.join(row)}: {', '.join(f'{found[verdict]} {verdict}' for verdict in VERDICTS)}; reasons"
        report(title, [f"{number:4} {reason}" for reason, number in reasons[row].most_common()])
    return int(any(reasons["egmerge", mode] for mode in MODES))


if __name__ == "__main__":
    sys.exit(main())
