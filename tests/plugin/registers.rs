//! Keeping a function's occupancy: by the forecast, and by trials where that is in doubt.

use std::fs;

use egmerge::llvm::{Measured, Metric, measure};

use crate::llvm_tools::{Scratch, finish, opcodes};
use crate::{VARIED, llc, plugged, targets, with_plugin};

/// A vertex shader that exports `rows` sums of `columns` constants, 16 bytes apart, each times one of
/// `inputs` floats. More than one input come in vectors of four.
fn transform(inputs: usize, rows: usize, columns: usize) -> String {
    let fetch = "@llvm.amdgcn.raw.buffer.load";
    let mut body = String::new();
    if inputs == 1 {
        body += &format!("  %x0 = call float {fetch}.f32(<4 x i32> %vertices, i32 %at, i32 0, i32 0)\n");
    }
    for vector in 0..inputs / 4 {
        body += &format!(
            "  %at{vector} = mul i32 %at, {}
               %v{vector} = call <4 x float> {fetch}.v4f32(<4 x i32> %vertices, i32 %at{vector}, i32 0, i32 0)\n",
            4 * vector + 3
        );
        for lane in 0..4 {
            body += &format!("  %x{} = extractelement <4 x float> %v{vector}, i32 {lane}\n", 4 * vector + lane);
        }
    }
    for row in 0..rows {
        body += &format!("  %sum{row}.0 = fadd float %x{}, 1.0\n", row % inputs);
        for column in 0..columns {
            let (offset, next, x) = (16 * row + 4 * column, column + 1, 7 * (columns * row + column) % inputs);
            body += &format!(
                "  %c{offset} = call float @llvm.amdgcn.s.buffer.load.f32(<4 x i32> %constants, i32 {offset}, i32 0)
                   %sum{row}.{next} = call float @llvm.fma.f32(float %c{offset}, float %x{x}, float %sum{row}.{column})\n"
            );
        }
    }
    for export in 0..rows / 4 {
        let values = [0, 1, 2, 3].map(|row| format!("float %sum{}.{columns}", 4 * export + row)).join(", ");
        body += &format!("  call void @llvm.amdgcn.exp.f32(i32 {}, i32 15, {values}, i1 0, i1 0)\n", 32 + export);
    }
    let arguments = "<4 x i32> inreg %vertices, <4 x i32> inreg %constants, i32 %at";
    format!(
        "target triple = \"amdgcn-amd-amdpal\"\ndefine amdgpu_vs void @main({arguments}) {{\n{body}  ret void\n}}\n"
    )
}

/// A shader that spills on gfx1030 if the forecast decides alone.
fn spilling() -> Scratch {
    with_plugin("in.ll", &transform(1, 60, 4))
}

/// Stock llc's result, the forecast's, and the plugin's with `flags`.
fn results(scratch: &Scratch, cpu: &str, flags: &str) -> [Measured; 3] {
    let with = |flags| plugged(scratch, &format!("-mcpu={cpu} {flags}"));
    [llc(scratch, &format!("-mcpu={cpu}")), with("-egmerge-trials=none"), with(flags)]
        .map(|ran| measure(&ran.quiet()).remove(0))
}

#[test]
fn loads_that_the_scheduler_starts_together_must_fit_together() {
    for (cpu, rows, fits) in
        [("gfx900", 12, true), ("gfx900", 16, false), ("gfx1100", 16, true), ("gfx1100", 24, false)]
    {
        let [stock, forecast, _] = results(&with_plugin("in.ll", &transform(1, rows, 3)), cpu, "");
        assert!(!forecast.is_harmed_against(&stock), "{rows} rows on {cpu}");
        assert_eq!(forecast[Metric::ScalarLoads] == rows as u64 / 4, fits, "{rows} rows on {cpu}");
    }
}

#[test]
fn trials_undo_the_harm_that_the_forecast_misses() {
    for (cpu, shader, grows) in [
        ("gfx900", transform(48, 16, 3), Metric::Vgprs),
        ("gfx900", transform(1, 36, 3), Metric::Sgprs),
        ("gfx1030", transform(1, 60, 4), Metric::SgprSpills),
    ] {
        let [stock, forecast, tried] = results(&with_plugin("in.ll", &shader), cpu, "");
        assert!(forecast.is_harmed_against(&stock) && forecast[grows] > stock[grows], "{grows:?}");
        assert!(!tried.is_harmed_against(&stock), "{grows:?}");
        assert!(tried[Metric::ScalarLoads] <= stock[Metric::ScalarLoads], "{grows:?}");
    }
}

#[test]
fn trials_allow_the_merges_that_the_forecast_fears() {
    let [stock, forecast, tried] = results(&with_plugin("in.ll", &transform(1, 36, 3)), "gfx1030", "");
    assert_eq!([forecast[Metric::ScalarLoads], tried[Metric::ScalarLoads]], [72, 9]);
    assert!(!tried.is_harmed_against(&stock));
}

#[test]
fn what_the_user_has_decided_is_not_tried() {
    let scratch = spilling();
    scratch.write("costs.toml", "[all]\nextra_registers = 1");
    for flags in ["-egmerge-restrain=none:main", "-egmerge-costs=costs.toml"] {
        let [stock, _, decided] = results(&scratch, "gfx1030", flags);
        assert!(decided.is_harmed_against(&stock), "{flags}");
    }
    plugged(&scratch, "-mcpu=gfx1030 -egmerge-trials=some").says(1, "none, doubtful or all");
}

#[test]
fn with_an_unknown_callee_the_forecast_decides() {
    let scratch = with_plugin("in.ll", VARIED);
    for target in targets() {
        let mut all = scratch.command(
            "llc-22",
            &format!("-verify-machineinstrs in.ll -o - -load ./plugin.so {target} -egmerge-trials=all"),
        );
        let tried = finish(all.env("RUST_LOG", "egmerge::llvm=debug")).says(0, "VGPRSpill=");
        assert_eq!(tried.stdout, plugged(&scratch, &format!("{target} -egmerge-trials=none")).quiet(), "{target}");
    }
}

#[test]
fn trials_leave_no_trace_in_what_the_compiler_writes() {
    let scratch = spilling();
    let assembly = plugged(&scratch, "-mcpu=gfx1030").quiet();
    let noisy = "-pass-remarks-output=remarks.yaml -pass-remarks-analysis=kernel-resource-usage -print-after=egmerge";
    let compiled = plugged(&scratch, &format!("-mcpu=gfx1030 {noisy}")).says(0, "SGPRs Spill: 0");
    assert_eq!(compiled.stdout, assembly);
    assert_eq!(["IR Dump After", "SGPRs Spill"].map(|text| compiled.stderr.matches(text).count()), [1, 1]);
    assert_eq!(fs::read_to_string(scratch.path("remarks.yaml")).unwrap().matches("SGPRSpill\n").count(), 1);
}

#[test]
fn clang_runs_trials_for_objects_too() {
    let scratch = spilling();
    let flags = "-target amdgcn-amd-amdpal -mcpu=gfx1030 -nogpulib -O2 -c in.ll -Xclang -disable-llvm-passes \
                 -fplugin=./plugin.so -Rpass-analysis=kernel-resource-usage";
    let spills = |more: &str| {
        !scratch.run("clang-22", &format!("{flags} {more}")).says(0, "SGPRs Spill").stderr.contains("SGPRs Spill: 0")
    };
    assert_eq!(["-mllvm -egmerge-trials=none", ""].map(spills), [true, false]);
    assert!(fs::read(scratch.path("in.o")).unwrap().starts_with(b"\x7fELF"));
}

#[test]
fn a_pipeline_that_stops_early_gets_the_forecast() {
    let scratch = spilling();
    let mir = |flags| plugged(&scratch, &format!("-mcpu=gfx1030 -stop-after=egmerge {flags}")).quiet();
    assert_eq!(mir(""), mir("-egmerge-trials=none"));
}

#[test]
fn a_compiler_with_threads_is_not_forked() {
    let scratch = spilling();
    scratch
        .write("idle.cpp", "#include <thread>\n#include <unistd.h>\nint started = (std::thread(pause).detach(), 1);\n");
    scratch.run("c++", "-shared -fPIC idle.cpp -o idle.so").quiet();
    let [_, forecast, threaded] = results(&scratch, "gfx1030", "-load ./idle.so");
    assert_eq!(threaded, forecast);
}

#[test]
fn debug_info_does_not_change_which_plan_wins() {
    let scratch = with_plugin("plain.ll", &transform(1, 36, 3));
    let code = |passes| {
        scratch.run("opt-22", &format!("-passes={passes} plain.ll -S -o in.ll")).quiet();
        let assembly = plugged(&scratch, "-mcpu=gfx900").quiet();
        opcodes(&assembly, "s_buffer_load").join(" ")
    };
    assert_eq!(code("debugify"), code("verify"));
}

#[test]
fn a_trial_that_fails_takes_nothing_along() {
    let scratch = with_plugin("in.ll", crate::KERNEL);
    scratch.run("cp", "plugin.so copy.so").quiet();
    let unmerged = llc(&scratch, "-mcpu=gfx900 -mattr=-load-store-opt").quiet();
    // An edit that is refused, and one that leaves a use without a definition: the verifier
    // ends the copy with a fatal error, and without the verifier it crashes.
    for (edit, flags) in [("remove 9999", ""), ("remove 0", "-verify-machineinstrs"), ("remove 0", "")] {
        let replies = format!("printf '\\ntrial 0 edits\\n{edit}\\nend\\n'");
        scratch.script("egmerge", &format!("read -r name text; head -c $((name + text)) >request; {replies}; read -r report; echo \"<$report>\" >report; printf '\\nend\\n'; cat >/dev/null"));
        scratch.run("llc-22", &format!("in.ll -o out.s -mcpu=gfx900 -load ./copy.so {flags}")).quiet();
        let [output, report] = ["out.s", "report"].map(|name| fs::read_to_string(scratch.path(name)).unwrap());
        assert_eq!((opcodes(&output, "s_"), report.as_str()), (opcodes(&unmerged, "s_"), "<>\n"), "{edit} {flags}");
    }
}
