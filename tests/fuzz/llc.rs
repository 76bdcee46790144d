//! LLVM as a second opinion.

#[path = "../support/mod.rs"]
pub mod support;

use egmerge::target::TargetRequest;

/// What llc-22 makes of `text` with one pass, or what its parser or verifier says against it.
pub fn llc(text: &str, pass: &str, target: &TargetRequest) -> Result<String, String> {
    let cpu = target.cpu.as_deref().unwrap_or_default();
    let flags = format!("-mtriple=amdgcn-amd-amdpal -mcpu={cpu} -mattr={} -run-pass={pass}", target.features);
    let arguments: Vec<&str> = flags.split(' ').chain(["-verify-machineinstrs", "-x", "mir", "-o", "-"]).collect();
    let output = support::run("llc-22", &arguments, text);
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}
