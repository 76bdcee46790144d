#!/usr/bin/env python3
"""The tables of docs/results.md: what llc, ACO and egmerge leave in the final assembly.

Every run has --relaxed-bounds, which LLVM 22 always assumes, except the one that shows its effect.
"""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from harness import ROOT, Command, Setup, Workload, output, set_up

RELAXED = "--relaxed-bounds"
DETAILED_CPU = "gfx1030"
# Each step adds one family of rules to those before it.
FAMILIES = ["scalar-overfetch", "scalar-regroup", "scalar-hoist"]
NO_REGISTERS = ["--costs", str(ROOT / "benches/costs/no-registers.toml")]
ACO_SCALAR_LOAD = re.compile(r"^\s*s_(?:buffer_)?load_", re.MULTILINE)
FORECAST = re.compile(r"function\{name=(\S+?)\}.* forecast sgprs=(\d+)")

Json = dict[str, Any]


@dataclass(frozen=True)
class Batch:
    """The files of one kind for one CPU."""

    setup: Setup
    kind: str
    cpu: str
    files: list[Workload]

    def compare(self, *flags: str, llc_flags: Sequence[str] = ()) -> Json:
        cache = self.files[0].ir.parent.parent / "stock"
        paths = [file.ir for file in self.files]
        command: Command = [self.setup.egmerge, "compare", "--json", "--cache", cache, *flags, *paths, "--", *llc_flags]
        report: Json = json.loads(output(command))
        return report

    def scalar_loads(self, *flags: str) -> int:
        return int(self.compare(RELAXED, *flags)["totals"]["scalar_loads"]["egmerge"])

    def unsafe_scalar_loads(self) -> int:
        """With registers ignored, if every byte could be read on every path. That code may fault."""
        rules = (ROOT / "rewrites/scalar.rules").read_text()
        unguarded = re.sub(r"\(readable [^)]*\)", "", rules).replace("(rule ", "(rule unsafe-")
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "unsafe.rules").write_text(unguarded)
            return self.scalar_loads(*NO_REGISTERS, "--rules", folder, "--no-check")

    def aco(self) -> str:
        listings = [file.ir.parent / "aco" / f"{file.ir.stem}.s" for file in self.files]
        if not all(listing.exists() for listing in listings):
            return ""
        return str(sum(len(ACO_SCALAR_LOAD.findall(listing.read_text())) for listing in listings))

    def forecast_errors(self, report: Json) -> list[int]:
        """llc's SGPRs less the last forecast, for each function that got one."""
        forecasts = {}
        for file in self.files:
            command = [str(self.setup.egmerge), RELAXED, str(file.mir())]
            environment = {**os.environ, "RUST_LOG": "egmerge::optimize=info,egmerge::extract::budget=debug"}
            log = subprocess.run(command, env=environment, text=True, capture_output=True, check=True).stderr
            forecasts.update({(str(file.ir), name): int(sgprs) for name, sgprs in FORECAST.findall(log)})
        known = [each for each in report["functions"] if (each["file"], each["name"]) in forecasts]
        return [each["egmerge"]["sgprs"] - forecasts[each["file"], each["name"]] for each in known]


def table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in [heading, ["---"] * len(heading), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def change(report: Json, metric: str) -> str:
    total = report["totals"][metric]
    return f"{total['stock']} → {total['egmerge']}"


def harmed(report: Json) -> int:
    return sum(function["harmed"] for function in report["functions"])


def headline(batch: Batch, report: Json) -> list[object]:
    loads = report["totals"]["scalar_loads"]
    bounds = [batch.scalar_loads(*NO_REGISTERS), batch.unsafe_scalar_loads()]
    ratio = f"{loads['egmerge'] / loads['stock']:.3f}"
    return [batch.kind, batch.cpu, loads["stock"], batch.aco(), loads["egmerge"], ratio, *bounds]


def side_effects(batch: Batch, report: Json) -> list[object]:
    metrics = ["kernarg_loads", "other_scalar_loads", "bytes_fetched", "vector_memory", "instructions", "waits"]
    return [batch.kind, batch.cpu, *(change(report, metric) for metric in metrics)]


def registers(batch: Batch, report: Json) -> list[object]:
    closed = batch.compare(RELAXED, "--closed-loop")
    untried = batch.compare(RELAXED, llc_flags=["-egmerge-trials=none"])
    errors = batch.forecast_errors(untried)
    deciles = quantiles(errors, n=10)
    spread = f"{deciles[0]:+.0f}, {median(errors):+.0f}, {deciles[-1]:+.0f}"
    loads = [each["totals"]["scalar_loads"]["egmerge"] for each in (untried, closed)]
    harms = map(harmed, [batch.compare("--no-default-rules"), untried, report, closed])
    return [batch.kind, batch.cpu, len(report["functions"]), *harms, *loads, spread]


def contributions(batch: Batch, report: Json) -> list[object]:
    steps = [
        batch.scalar_loads(*(f"--disable-rule={rule}" for rule in FAMILIES[kept:])) for kept in range(len(FAMILIES))
    ]
    greedy = batch.scalar_loads("--costs", str(ROOT / "benches/costs/greedy.toml"))
    strict = batch.compare()["totals"]["vector_memory"]["egmerge"]
    return [batch.kind, *steps, report["totals"]["scalar_loads"]["egmerge"], greedy, strict]


def main() -> None:
    setup = set_up(__doc__, runs=1)

    def key(file: Workload) -> tuple[str, int]:
        return file.kind, int(file.ir.stem.rpartition(".gfx")[2])

    grouped = groupby(sorted(setup.workloads, key=key), key)
    batches = [Batch(setup, kind, f"gfx{cpu}", list(files)) for (kind, cpu), files in grouped]
    reports = [(batch, batch.compare(RELAXED)) for batch in batches]
    where = ["Workload", "CPU"]
    table(
        [*where, "LLVM 22", "ACO", "egmerge", "Ratio", "Registers ignored", "Faults ignored too"],
        (headline(*each) for each in reports),
    )
    harms = [f"Harmed, {how}" for how in ("no merge", "no trials", "plugin", "closed loop")]
    table(
        [*where, "Kernel-argument loads", "Other scalar loads", "Bytes fetched", "Vector memory", "All", "Waits"],
        (side_effects(*each) for each in reports),
    )
    table(
        [*where, "Functions", *harms, "Scalar loads, no trials", "Scalar loads, closed loop", "SGPR error"],
        (registers(*each) for each in reports),
    )
    table(
        ["Workload", "Exact merges", "+ over-fetch", "+ regroup", "+ hoist", "Greedy pick", "Vector memory, strict"],
        (contributions(batch, report) for batch, report in reports if batch.cpu == DETAILED_CPU),
    )


if __name__ == "__main__":
    main()
