//! The flags that several commands share.

use std::ffi::OsString;

use egmerge::Options;
use egmerge::target::TargetRequest;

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

    /// Do not validate the changed functions
    #[arg(long)]
    pub no_check: bool,

    #[command(flatten)]
    pub target: TargetArgs,
}

impl OptimizerArgs {
    pub fn options(&self) -> anyhow::Result<Options> {
        Ok(Options {
            target: self.target.request()?,
            no_overfetch: self.no_overfetch,
            no_check: self.no_check,
            ..Options::default()
        })
    }
}
