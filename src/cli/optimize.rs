//! The main command: optimize files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use egmerge::{Options, Outcome};

use super::args::OptimizerArgs;
use super::explore::DumpArgs;
use super::files;
use super::toolchain::ir::{IrArgs, Lowered};

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// MIR files, or LLVM IR as .ll or .bc; `-` is standard input
    #[arg(value_name = "IN", required = true)]
    inputs: Vec<PathBuf>,

    /// Where the result goes [default: standard output]
    #[arg(short, long, value_name = "OUT", group = "destination")]
    output: Option<PathBuf>,

    /// Write each result into DIR, under its input's name
    #[arg(long, value_name = "DIR", group = "destination")]
    out_dir: Option<PathBuf>,

    /// Overwrite each input with its result
    #[arg(long, group = "destination")]
    in_place: bool,

    /// Print each function's memory instructions, before and after, on standard error
    #[arg(long)]
    stats: bool,

    #[command(flatten)]
    explore: DumpArgs,

    #[command(flatten)]
    ir: IrArgs,

    #[command(flatten)]
    optimizer: OptimizerArgs,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let options = Options { count_held_back: args.stats, omit_changes: true, ..args.optimizer.options()? };
    let outputs = args.outputs()?;
    args.explore.check(&args.inputs, &outputs)?;
    if args.ir.gives_code() {
        args.explore.check_unused()?;
    }
    let mut code = ExitCode::SUCCESS;
    for (input, output) in args.inputs.iter().zip(&outputs) {
        if let Err(error) = optimize_file(input, output, args, &options) {
            files::report(&error);
            code = super::BAD_INPUT.into();
        }
    }
    Ok(code)
}

impl Args {
    /// Where the result of each input goes.
    fn outputs(&self) -> anyhow::Result<Vec<PathBuf>> {
        if !self.in_place && self.out_dir.is_none() {
            ensure!(self.inputs.len() == 1, "several inputs need --out-dir or --in-place");
            let (input, output) = (&self.inputs[0], self.output.clone().unwrap_or("-".into()));
            let stays_mir = self.ir.result_name(input) == *input;
            ensure!(
                stays_mir || !files::overwrites(&output, input),
                "the result would overwrite its source {}",
                input.display()
            );
            return Ok(vec![output]);
        }
        ensure!(
            !self.inputs.iter().any(|input| files::is_standard_stream(input)),
            "standard input has no name for --out-dir or --in-place"
        );
        let names: Vec<PathBuf> = self.inputs.iter().map(|input| self.ir.result_name(input)).collect();
        let Some(directory) = &self.out_dir else {
            ensure!(names == self.inputs, "--in-place works only from MIR to MIR; use -o or --out-dir");
            return Ok(names);
        };
        let outputs: Vec<PathBuf> =
            names.iter().map(|name| directory.join(name.file_name().unwrap_or_default())).collect();
        let mut seen = BTreeSet::new();
        for output in &outputs {
            ensure!(seen.insert(output), "two inputs would both be written to {}", output.display());
        }
        std::fs::create_dir_all(directory).with_context(|| format!("cannot create {}", directory.display()))?;
        Ok(outputs)
    }
}

fn optimize_file(path: &Path, output: &Path, args: &Args, options: &Options) -> anyhow::Result<()> {
    if args.stats && args.inputs.len() > 1 {
        // Functions of different files often have one name.
        files::note(&format!("{}:", path.display()));
    }
    let input = match args.ir.lower(path, &options.target, args.stats)? {
        Lowered::Mir(input) => input,
        Lowered::Code(bytes) => return files::write(output, &bytes),
    };
    let optimized = args.explore.optimize(&input, options)?;
    input.print(optimized.functions.iter().flat_map(|function| &function.warnings));
    if args.stats {
        optimized.functions.iter().for_each(|function| files::note(&stats_line(function)));
    }
    files::write(output, optimized.text.as_bytes())
}

fn stats_line(outcome: &Outcome) -> String {
    let Outcome { name, before, after, .. } = outcome;
    let mut line = format!(
        "{name}: scalar {} -> {}, image {} -> {}, vector {} -> {}, lds {} -> {}",
        before.scalar, after.scalar, before.image, after.image, before.vector, after.vector, before.lds, after.lds
    );
    if outcome.held_back_by_bounds > 0 {
        line += &format!("; {} held back by range checks (see --relaxed-bounds)", outcome.held_back_by_bounds);
    }
    line
}
