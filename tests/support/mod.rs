//! What the tests of the optimizer share.

#![allow(dead_code, reason = "each test binary uses its own part")]

use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::{Command, Output};

use egmerge::Options;
use egmerge::target::TargetRequest;

pub fn options(cpu: &str) -> Options {
    Options { target: TargetRequest::cpu(cpu), ..Options::default() }
}

/// The values of `# KEY:` in the header of a corpus file.
pub fn header<'t>(text: &'t str, key: &str) -> impl Iterator<Item = &'t str> {
    text.lines()
        .map_while(|line| line.strip_prefix("# "))
        .filter_map(move |line| line.strip_prefix(key)?.strip_prefix(": "))
}

/// The options that the header of a corpus file asks for.
pub fn corpus_options(text: &str) -> Options {
    let flags: String = header(text, "options").collect();
    let mut options = options(header(text, "cpu").next().expect("a cpu line"));
    options.target.features = header(text, "mattr").collect();
    options.target.relaxed_bounds = flags.contains("--relaxed-bounds");
    options.no_overfetch = flags.contains("--no-overfetch");
    options
}

/// The files of `corpus/`, by name.
pub fn corpus_paths() -> Vec<PathBuf> {
    let entries = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/corpus")).unwrap();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "mir"));
    paths.sort();
    paths
}

/// Runs `program` on `input`. A missing program fails the test.
pub fn run(program: &str, arguments: &[&str], input: impl AsRef<[u8]>) -> Output {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input.as_ref()).unwrap();
    stdin.rewind().unwrap();
    let output = Command::new(program).args(arguments).stdin(stdin).output();
    output.unwrap_or_else(|error| panic!("cannot run {program}: {error}; tests/run installs what the tests need"))
}

/// The standard output of a run that must succeed.
pub fn stdout(program: &str, arguments: &[&str], input: &str) -> String {
    let output = run(program, arguments, input);
    assert!(output.status.success(), "{program} {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn assert_verifies(llc: &str, target: &TargetRequest, mir: &str) {
    let (cpu, features) = (format!("-mcpu={}", target.cpu.as_ref().unwrap()), format!("-mattr={}", target.features));
    // llc cannot read its own wave32 spelling of an implicit VCC.
    let mir = mir.replace("implicit $vcc_lo", "implicit $vcc").replace("implicit-def $vcc_lo", "implicit-def $vcc");
    stdout(llc, &["-mtriple=amdgcn", &cpu, &features, "-x", "mir", "-run-pass=machineverifier", "-o", "-"], &mir);
}

/// A function with one block of these lines.
pub fn function(name: &str, lines: &str) -> String {
    let body: String = lines.trim().lines().map(|line| format!("    {}\n", line.trim())).collect();
    format!("---\nname: {name}\nbody: |\n  bb.0:\n{body}...\n")
}

/// Two scalar loads that merge on every CPU from GFX8 on.
pub const TWO_LOADS: &str = "
    %0:sgpr_64 = COPY $sgpr0_sgpr1
    %1:sreg_32_xm0_xexec = S_LOAD_DWORD_IMM %0, 0, 0 :: (invariant load (s32), addrspace 4)
    %2:sreg_32_xm0_xexec = S_LOAD_DWORD_IMM %0, 4, 0 :: (invariant load (s32), addrspace 4)
    S_ENDPGM 0, implicit %1, implicit %2";
