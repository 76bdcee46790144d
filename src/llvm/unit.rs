//! One IR file, with the flags that make llc compile it for the right GPU.

use std::path::PathBuf;
use std::process::Command;

use super::llc::run;
use super::{Compiled, Error, Llc, Plugin, fingerprint};
use crate::diagnostic::{Diagnostic, Span};
use crate::mir::Ir;
use crate::target::TargetRequest;

/// LLVM IR that is ready for llc.
#[derive(Debug)]
pub struct Unit<'a> {
    llc: &'a Llc,
    text: &'a str,
    /// The file that llc reads. Without one it is given the text.
    file: Option<PathBuf>,
    flags: Vec<String>,
}

impl<'a> Unit<'a> {
    /// The IR `text`, which `file` holds as text or bitcode. `llc_flags` win over everything else.
    pub fn new(
        llc: &'a Llc,
        text: &'a str,
        file: Option<PathBuf>,
        request: &TargetRequest,
        llc_flags: &[String],
    ) -> Result<Self, Diagnostic> {
        let code = text.trim_start_matches('\u{feff}');
        let ir = Ir::parse(text, Span::new(text.len() - code.len(), text.len()))?;
        let given =
            |name: &str| llc_flags.iter().any(|flag| flag.trim_start_matches('-').split('=').next() == Some(name));
        let mut flags = Vec::new();
        if ir.triple().is_none() && !given("mtriple") && !given("march") {
            // HSA has no graphics stages.
            let is_graphics = ir.functions().any(|(_, function)| {
                function.calling_convention().is_some_and(|convention| convention != "amdgpu_kernel")
            });
            flags.push(format!("-mtriple=amdgcn-amd-{}", if is_graphics { "amdpal" } else { "amdhsa" }));
        }
        if !given("mcpu") {
            // llc takes the code object's target from this flag alone, never from a function.
            flags.push(format!("-mcpu={}", module_cpu(&ir, request)?));
        }
        if !request.features.is_empty() {
            flags.push(format!("-mattr={}", request.features));
        }
        flags.extend_from_slice(llc_flags);
        // llc cannot read a byte order mark.
        Ok(Self { llc, text: code, file: file.filter(|_| code.len() == text.len()), flags })
    }

    /// Runs llc with `arguments` after the unit's own flags.
    pub fn compile(&self, plugin: Option<&Plugin>, arguments: &[&str]) -> Result<Compiled, Error> {
        let mut command = Command::new(&self.llc.path);
        if let Some(plugin) = plugin {
            command.arg("-load").arg(&plugin.path).args(&plugin.flags);
        }
        let is_known = |flag: &&String| plugin.is_some() || !flag.trim_start_matches('-').starts_with("egmerge-");
        command.args(self.flags.iter().filter(is_known)).args(arguments);
        command.args(["-o", "-", "--"]).arg(self.file.as_deref().unwrap_or("-".as_ref()));
        run(&mut command, self.file.is_none().then_some(self.text))
    }

    /// The MIR that LLVM's own pass would be given.
    pub fn machine_ir(&self) -> Result<Compiled, Error> {
        self.compile(None, &["-stop-before=si-load-store-opt"])
    }

    /// Assembly with the comments that [`super::measure`] reads.
    pub fn assembly(&self, plugin: Option<&Plugin>) -> Result<Compiled, Error> {
        self.compile(plugin, &["-filetype=asm", "-asm-verbose=true"])
    }

    /// A name for all that decides llc's output.
    pub fn fingerprint(&self) -> String {
        fingerprint((self.text, &self.flags, &self.llc.version))
    }
}

/// `--mcpu`, or else the first CPU that a function names, or else the default of `--gfx`.
fn module_cpu(ir: &Ir, request: &TargetRequest) -> Result<&'static str, Diagnostic> {
    let mut functions: Vec<_> = ir.functions().map(|(_, function)| function).collect();
    functions.sort_by_key(|function| function.body());
    let resolve = |own| request.resolve(own, None).map_err(|error| Diagnostic::error(None, error.to_string()));
    let own = functions.iter().filter_map(|function| function.attribute("target-cpu"));
    let own = own.map(|cpu| resolve(Some(cpu))).collect::<Result<Vec<_>, _>>()?;
    match own.first() {
        Some(target) if request.cpu.is_none() => Ok(target.cpu.name),
        _ => Ok(resolve(None)?.cpu.name),
    }
}
