//! `check` and `verify`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use egmerge::check::{BadInput, Excerpt, Verdict, check};
use egmerge::diagnostic::{Diagnostic, Lines, Severity};
use egmerge::llvm::{Llc, image_type_errors};
use egmerge::verify::verify;

use super::args::TargetArgs;
use super::files::{self, Input};
use super::toolchain::ir;

/// A function is refuted, or an instruction is ill-formed.
const WRONG: u8 = 1;
/// No function is refuted, but not all are proved.
const UNKNOWN: u8 = 3;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Prove that each function of AFTER does what it does in BEFORE
    #[command(after_help = "Exit status: 0 all proved, 1 some refuted, 2 bad input, 3 none refuted but some unknown.")]
    Check {
        /// The original MIR, or - for standard input
        before: PathBuf,
        /// The changed MIR, or - for standard input
        after: PathBuf,
        #[command(flatten)]
        target: TargetArgs,
    },
    /// Report ill-formed memory instructions
    #[command(after_help = "Exit status: 0 none found, 1 some found, 2 bad input.")]
    Verify {
        /// MIR, - for standard input, or LLVM IR in a .ll or .bc file
        input: PathBuf,
        #[command(flatten)]
        target: TargetArgs,
    },
}

pub fn run(command: &Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Check { before, after, target } => run_check(before, after, target),
        Command::Verify { input, target } => run_verify(input, target),
    }
}

fn run_check(before: &Path, after: &Path, target: &TargetArgs) -> anyhow::Result<ExitCode> {
    let request = target.request()?;
    let both_piped = files::is_standard_stream(before) && files::is_standard_stream(after);
    anyhow::ensure!(!both_piped, "only one of BEFORE and AFTER can be standard input");
    let inputs = [Input::read(before)?, Input::read(after)?];
    let judgements = check(&inputs[0].text, &inputs[1].text, &request).map_err(|error| match error {
        BadInput::Before(diagnostic) => inputs[0].error(&diagnostic),
        BadInput::After(diagnostic) => inputs[1].error(&diagnostic),
    })?;
    anyhow::ensure!(!judgements.is_empty(), "there is no function in {} or in {}", inputs[0].name, inputs[1].name);
    let lines = std::cell::LazyCell::new(|| inputs.each_ref().map(|input| Lines::new(&input.text)));
    let (mut refuted, mut unknown) = (0, 0);
    let mut report = String::new();
    for judgement in &judgements {
        let (word, count, finding) = match &judgement.verdict {
            Verdict::Proved => continue,
            Verdict::Refuted(finding) => ("refuted", &mut refuted, finding),
            Verdict::Unknown(finding) => ("unknown", &mut unknown, finding),
        };
        *count += 1;
        report += &format!("{word}: {}: {}\n", judgement.function, finding.message);
        for (side, excerpt) in [&finding.before, &finding.after].into_iter().enumerate() {
            if let Some(Excerpt { span, text }) = excerpt {
                let line = lines[side].number(span.start);
                let column = span.start - lines[side].span(line).start + 1;
                report += &format!("  {}:{line}:{column}: {text}\n", inputs[side].name);
            }
        }
    }
    report += &format!("{} proved, {refuted} refuted, {unknown} unknown\n", judgements.len() - refuted - unknown);
    files::write("-".as_ref(), report.as_bytes())?;
    Ok(match (refuted, unknown) {
        (0, 0) => ExitCode::SUCCESS,
        (0, _) => ExitCode::from(UNKNOWN),
        _ => ExitCode::from(WRONG),
    })
}

fn run_verify(path: &Path, target: &TargetArgs) -> anyhow::Result<ExitCode> {
    let request = target.request()?;
    let is_bitcode = path.extension().is_some_and(|extension| extension == "bc");
    let input = if is_bitcode { ir::read(&Llc::find(None)?, path)? } else { Input::read(path)? };
    let found: Vec<Diagnostic> = if ir::is_ir(path) {
        image_type_errors(&input.text)
    } else {
        verify(&input.text, &request).map_err(|diagnostic| input.error(&diagnostic))?
    };
    input.print(&found);
    let wrong = found.iter().any(|diagnostic| diagnostic.severity == Severity::Error);
    Ok(if wrong { ExitCode::from(WRONG) } else { ExitCode::SUCCESS })
}
