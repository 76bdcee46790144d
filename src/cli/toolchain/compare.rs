//! `egmerge compare`: each file with stock llc and with the plugin.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use egmerge::llvm::{self, Comparison, Failure, FunctionPair, Llc, Plugin, Unit};
use egmerge::target::TargetRequest;
use indicatif::ProgressBar;
use rayon::prelude::*;

use super::ir::{self, LlcArgs};
use crate::cli::args::OptimizerArgs;
use crate::cli::{BAD_INPUT, files};

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// .ll and .bc files, or folders that are searched for them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    /// Print JSON, with the numbers of every function
    #[arg(long)]
    json: bool,

    /// Exit with 1 if a function loses occupancy or gains spills, or a total of memory instructions rises
    #[arg(long)]
    fail_on_regression: bool,

    /// Retry functions that lose occupancy or gain spills, as --emit asm does
    #[arg(long)]
    closed_loop: bool,

    /// Keep stock llc's assembly in DIR for later runs
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,

    /// How many files are compiled at once [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<std::num::NonZeroUsize>,

    #[command(flatten)]
    llc: LlcArgs,

    #[command(flatten)]
    optimizer: OptimizerArgs,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let target = args.optimizer.options()?.target;
    let paths = find_inputs(&args.paths)?;
    if let Some(cache) = &args.cache {
        fs::create_dir_all(cache).with_context(|| format!("cannot create {}", cache.display()))?;
    }
    let llc = args.llc.choice.find()?;
    let run = Run { args, target, plugin: args.llc.plugin(&llc)?, llc, progress: ProgressBar::new(paths.len() as u64) };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(args.jobs.map_or(0, usize::from)).build()?;
    let results = pool.install(|| paths.par_iter().with_max_len(1).map(|path| run.file(path)).collect());
    run.progress.finish_and_clear();

    let comparison = Comparison::new(results);
    let text = if args.json { serde_json::to_string_pretty(&comparison)? + "\n" } else { comparison.to_string() };
    files::write("-".as_ref(), text.as_bytes())?;
    Ok(if !comparison.failures.is_empty() {
        BAD_INPUT.into()
    } else {
        u8::from(args.fail_on_regression && comparison.has_regression()).into()
    })
}

/// The files named and the IR under the folders named, sorted. Links to folders inside are not followed.
fn find_inputs(paths: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let (mut folders, mut found): (Vec<_>, Vec<_>) = paths.iter().cloned().partition(|path| path.is_dir());
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(&folder).with_context(|| format!("cannot read {}", folder.display()))? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                folders.push(entry.path());
            } else if ir::is_ir(&entry.path()) {
                found.push(entry.path());
            }
        }
    }
    ensure!(!found.is_empty(), "found no .ll or .bc file to compare");
    found.sort();
    found.dedup();
    Ok(found)
}

struct Run<'a> {
    args: &'a Args,
    target: TargetRequest,
    llc: Llc,
    plugin: Plugin,
    progress: ProgressBar,
}

impl Run<'_> {
    fn file(&self, path: &Path) -> Result<Vec<FunctionPair>, Failure> {
        let file = path.display().to_string();
        let result = self.compare(path, &file).map_err(|error| {
            let error = format!("{error:#}");
            let error = error.trim_start_matches("error: ").trim_start_matches(&format!("{file}: ")).to_string();
            self.progress.suspend(|| files::note(&format!("error: {file}: {error}")));
            Failure { file, error }
        });
        self.progress.inc(1);
        result
    }

    fn compare(&self, path: &Path, file: &str) -> anyhow::Result<Vec<FunctionPair>> {
        let input = ir::read(&self.llc, path)?;
        let unit = self.args.llc.unit(&self.llc, path, &input, &self.target)?;
        let stock = llvm::measure(&self.stock_assembly(&unit).context("without the plugin")?);
        let compiled = if self.args.closed_loop {
            llvm::compile_without_harm(&unit, &self.plugin, &stock).map(|(compiled, _)| compiled)
        } else {
            unit.assembly(Some(&self.plugin))
        };
        let compiled = compiled.context("with the plugin")?;
        if !compiled.messages.is_empty() {
            self.progress.suspend(|| files::note(&format!("{file}:\n{}", compiled.messages)));
        }
        FunctionPair::of_file(file, stock, llvm::measure(&compiled.text())).map_err(anyhow::Error::msg)
    }

    fn stock_assembly(&self, unit: &Unit) -> anyhow::Result<String> {
        let cached = self.args.cache.as_ref().map(|cache| cache.join(unit.fingerprint()).with_extension("s"));
        if let Some(text) = cached.as_ref().and_then(|path| fs::read_to_string(path).ok()) {
            return Ok(text);
        }
        let text = unit.assembly(None)?.text().into_owned();
        cached.map(|path| files::write(&path, text.as_bytes())).transpose()?;
        Ok(text)
    }
}
