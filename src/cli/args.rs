//! The flags that several commands share.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Context;
use egmerge::Options;
use egmerge::diagnostic::Diagnostic;
use egmerge::egraph::RuleSet;
use egmerge::extract::Costs;
use egmerge::target::TargetRequest;

use super::files::Input;

/// Turns llc's `-mcpu=` and `-mattr=` into long options.
pub fn accept_llc_spelling(argument: OsString) -> OsString {
    match argument.to_str() {
        Some(text) if matches!(text.split('=').next(), Some("-mcpu" | "-mattr")) => format!("-{text}").into(),
        _ => argument,
    }
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Target")]
pub struct TargetArgs {
    /// The GFX generation, 6 to 12: the file's own CPU if it has one, else the generation's default
    #[arg(long, value_name = "N")]
    pub gfx: Option<u8>,

    /// The CPU of functions that name none, such as gfx1030
    #[arg(long, value_name = "CPU")]
    pub mcpu: Option<String>,

    /// Features as llc takes them, such as +xnack,-wavefrontsize32
    #[arg(long, value_name = "FEATURES", allow_hyphen_values = true)]
    pub mattr: Vec<String>,

    /// Let a buffer access that is partly out of range fail as a whole, as LLVM 22 assumes
    #[arg(long)]
    pub relaxed_bounds: bool,
}

impl TargetArgs {
    pub fn request(&self) -> anyhow::Result<TargetRequest> {
        let request = TargetRequest {
            gfx: self.gfx,
            cpu: self.mcpu.clone(),
            features: self.mattr.join(","),
            relaxed_bounds: self.relaxed_bounds,
        };
        request.flag_cpu()?;
        Ok(request)
    }
}

/// Everything that decides what the optimizer does.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Optimizer")]
pub struct OptimizerArgs {
    /// Never read a byte or a channel that the input does not read
    #[arg(long)]
    pub no_overfetch: bool,

    /// Also use the rules in the *.rules files of DIR
    #[arg(long, value_name = "DIR")]
    pub rules: Vec<PathBuf>,

    /// Leave out the built-in rules
    #[arg(long)]
    pub no_default_rules: bool,

    /// Leave out the rule called NAME
    #[arg(long, value_name = "NAME")]
    pub disable_rule: Vec<String>,

    /// Override costs with those in FILE
    #[arg(long, value_name = "FILE")]
    pub costs: Option<PathBuf>,

    /// Do not validate the changed functions
    #[arg(long)]
    pub no_check: bool,

    #[command(flatten)]
    pub target: TargetArgs,
}

impl OptimizerArgs {
    pub fn options(&self) -> anyhow::Result<Options> {
        let mut costs = Costs::default();
        if let Some(path) = &self.costs {
            let input = Input::read(path)?;
            costs = costs.with_file(&input.text).map_err(|error| input.error(&error))?;
        }
        let (no_overfetch, no_check) = (self.no_overfetch, self.no_check);
        Ok(Options {
            target: self.target.request()?,
            rules: self.rule_set()?,
            costs,
            no_overfetch,
            no_check,
            ..Options::default()
        })
    }

    pub fn rule_set(&self) -> anyhow::Result<RuleSet> {
        let mut rules = if self.no_default_rules { RuleSet::empty() } else { RuleSet::builtin() };
        for directory in &self.rules {
            add_rule_files(&mut rules, directory)?;
        }
        let names = || rules.rules().iter().map(|rule| rule.name.as_str());
        if let Some(unknown) = self.disable_rule.iter().find(|name| !names().any(|known| known == *name)) {
            let help = Diagnostic::error(None, "").with_choices(unknown, names()).help;
            anyhow::bail!("there is no rule called `{unknown}`; {}", help.unwrap_or_default());
        }
        Ok(self.disable_rule.iter().fold(rules, |rules, name| rules.without_rule(name)))
    }
}

/// Adds the `*.rules` files of `directory`, in the order of their names.
pub fn add_rule_files(rules: &mut RuleSet, directory: &Path) -> anyhow::Result<()> {
    let entries = std::fs::read_dir(directory).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> =
        entries.with_context(|| format!("cannot list the rule folder {}", directory.display()))?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "rules"));
    paths.sort();
    anyhow::ensure!(!paths.is_empty(), "{} holds no file whose name ends in .rules", directory.display());
    paths.iter().try_for_each(|path| {
        let input = Input::read(path)?;
        rules.add_file(&input.name, &input.text).map_err(|error| input.error(&error))
    })
}
