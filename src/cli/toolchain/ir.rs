//! LLVM IR as input: llc turns it into MIR for the optimizer, or into code with the plugin.

use std::path::Path;

use anyhow::bail;
use egmerge::llvm::{self, Compiled, Llc, Measured, Metric, Plugin, Unit};
use egmerge::target::TargetRequest;

use super::LlcChoice;
use super::forward::Forwarded;
use crate::cli::files::{self, Input};

/// How llc is run. It must stand before the command's `OptimizerArgs`, which use up their values.
#[derive(Debug, clap::Args)]
pub struct LlcArgs {
    #[command(flatten)]
    pub choice: LlcChoice,

    /// More flags for llc
    #[arg(last = true, value_name = "LLC_FLAGS")]
    llc_flags: Vec<String>,

    #[command(flatten)]
    forwarded: Forwarded,
}

impl LlcArgs {
    /// The plugin with the optimizer's flags.
    pub fn plugin(&self, llc: &Llc) -> anyhow::Result<Plugin> {
        Ok(Plugin { flags: self.forwarded.0.clone(), ..super::build_plugin(llc)? })
    }

    /// `input`, which was read from `path`, unless it has an error that llc would crash on.
    pub fn unit<'a>(
        &self,
        llc: &'a Llc,
        path: &Path,
        input: &'a Input,
        target: &TargetRequest,
    ) -> anyhow::Result<Unit<'a>> {
        let mut errors = llvm::image_type_errors(&input.text);
        if let Some(last) = errors.pop() {
            input.print(&errors);
            return Err(input.error(&last));
        }
        // A pipe can be read only once.
        let file = (path.is_file() && !files::is_standard_stream(path)).then(|| path.into());
        Unit::new(llc, &input.text, file, target, &self.llc_flags).map_err(|error| input.error(&error))
    }
}

/// Whether the name is that of LLVM IR, as text or bitcode.
pub fn is_ir(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "ll" || extension == "bc")
}

/// Reads IR as text.
pub fn read(llc: &Llc, path: &Path) -> anyhow::Result<Input> {
    if path.extension().is_some_and(|extension| extension == "bc") {
        return Ok(Input { name: path.display().to_string(), text: llc.disassemble(path)? });
    }
    Input::read(path)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Emit {
    /// Optimized Machine IR
    Mir,
    /// Assembly
    Asm,
    /// An object file
    Obj,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "LLVM IR input")]
pub struct IrArgs {
    /// What a .ll or .bc file becomes. asm and obj retry functions that lose occupancy or gain spills
    #[arg(long, value_name = "KIND", default_value = "mir")]
    emit: Emit,

    #[command(flatten)]
    llc: LlcArgs,
}

/// What an input has become.
pub enum Lowered {
    /// MIR that is yet to be optimized.
    Mir(Input),
    /// The final assembly or object file.
    Code(Vec<u8>),
}

impl IrArgs {
    /// Whether the result is assembly or an object file.
    pub fn gives_code(&self) -> bool {
        self.emit != Emit::Mir
    }

    /// The name of the result of `input`, which is `input` itself only for MIR.
    pub fn result_name(&self, input: &Path) -> std::path::PathBuf {
        match self.emit {
            Emit::Mir if !is_ir(input) => input.into(),
            Emit::Mir => input.with_extension("mir"),
            Emit::Asm => input.with_extension("s"),
            Emit::Obj => input.with_extension("o"),
        }
    }

    /// Reads `path`, and takes it through llc if it is IR. `stats` prints the counts of final code.
    pub fn lower(&self, path: &Path, target: &TargetRequest, stats: bool) -> anyhow::Result<Lowered> {
        if !is_ir(path) && self.emit == Emit::Mir {
            if !self.llc.llc_flags.is_empty() {
                files::note(&format!("warning: {} is read as MIR, so the flags for llc are not used", path.display()));
            }
            return Input::read(path).map(Lowered::Mir);
        }
        if path.extension().is_some_and(|extension| extension == "mir") {
            return refuse_mir(&path.display().to_string());
        }
        let llc = self.llc.choice.find()?;
        let input = read(&llc, path)?;
        if input.text.lines().any(|line| line.starts_with("---") || line.starts_with("body: ")) {
            return refuse_mir(&input.name);
        }
        let unit = self.llc.unit(&llc, path, &input, target)?;
        if self.emit == Emit::Mir {
            let text = String::from_utf8_lossy(&pass_on(unit.machine_ir()?)).into_owned();
            return Ok(Lowered::Mir(Input { name: format!("{} (as MIR)", input.name), text }));
        }
        let plugin = self.llc.plugin(&llc)?;
        let stock = llvm::measure(&unit.assembly(None)?.text());
        let (assembly, plugin) = llvm::compile_without_harm(&unit, &plugin, &stock)?;
        if stats {
            stock
                .iter()
                .zip(llvm::measure(&assembly.text()))
                .for_each(|(old, new)| files::note(&stats_line(old, &new)));
        }
        let sets_comments = self.llc.llc_flags.iter().any(|flag| flag.contains("asm-verbose"));
        Ok(Lowered::Code(pass_on(match self.emit {
            Emit::Obj => unit.compile(Some(&plugin), &["-filetype=obj"])?,
            _ if sets_comments => unit.compile(Some(&plugin), &["-filetype=asm"])?,
            _ => assembly,
        })))
    }
}

fn stats_line(stock: &Measured, merged: &Measured) -> String {
    let columns = [("scalar", Metric::ScalarLoads), ("vector", Metric::VectorMemory), ("lds", Metric::Lds)];
    let changes = columns.map(|(label, metric)| format!("{label} {} -> {}", stock[metric], merged[metric]));
    format!("{}: {} (from stock llc)", stock.name, changes.join(", "))
}

fn refuse_mir(name: &str) -> anyhow::Result<Lowered> {
    bail!(
        "{name} is Machine IR, and --emit asm and --emit obj need LLVM IR (.ll or .bc): llc loses state when it \
         restarts from MIR, such as the user SGPR count of gfx1100 kernels, and would silently build wrong code"
    )
}

/// Prints llc's warnings and gives its output.
fn pass_on(compiled: Compiled) -> Vec<u8> {
    if !compiled.messages.is_empty() {
        files::note(&compiled.messages);
    }
    compiled.output
}
