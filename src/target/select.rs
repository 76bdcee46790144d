//! Choosing a function's target from the command line and its own attributes.

use super::{CPUS, Cpu, Target};

/// What the user asked for. Whatever is left open, the file decides.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TargetRequest {
    /// `--gfx`: the generation.
    pub gfx: Option<u8>,
    /// `--mcpu`: the CPU.
    pub cpu: Option<String>,
    /// `--mattr`: features, which override the function's own.
    pub features: String,
    /// `--relaxed-bounds`: a buffer access that is partly out of range may fail as a whole.
    pub relaxed_bounds: bool,
}

/// Why no target could be chosen.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TargetError {
    /// The name is not in the table.
    #[error("unknown CPU `{0}`; the choices are {choices}", choices = cpu_names(None))]
    UnknownCpu(String),
    /// The generation is outside 6 to 12.
    #[error("there is no GFX{0}; the choices are 6, 7, 8, 9, 10, 11 and 12")]
    UnknownGeneration(u8),
    /// `--gfx` and `--mcpu` disagree.
    #[error("--gfx {gfx} conflicts with --mcpu {cpu}; the CPUs of GFX{gfx} are {}", cpu_names(Some(*gfx)))]
    GenerationConflict {
        /// The generation asked for.
        gfx: u8,
        /// The CPU asked for.
        cpu: String,
    },
    /// The function was compiled for something else than the flags say.
    #[error(
        "{flag} conflicts with the function's target-cpu {own}; the choices are --mcpu {own}, --gfx {generation} or no flag"
    )]
    FileConflict {
        /// The flag as it was given.
        flag: String,
        /// The function's CPU.
        own: &'static str,
        /// That CPU's generation.
        generation: u8,
    },
    /// Neither the flags nor the file name a CPU.
    #[error("the file names no target-cpu; the choices are --gfx 6 to 12, or --mcpu with one of {}", cpu_names(None))]
    Unspecified,
}

fn cpu_names(generation: Option<u8>) -> String {
    let wanted = CPUS.iter().filter(|cpu| generation.is_none_or(|generation| cpu.generation == generation));
    wanted.map(|cpu| cpu.name).collect::<Vec<_>>().join(", ")
}

fn find(name: &str) -> Result<&'static Cpu, TargetError> {
    Cpu::named(name).ok_or_else(|| TargetError::UnknownCpu(name.into()))
}

impl TargetRequest {
    /// A request for one CPU.
    pub fn cpu(name: &str) -> Self {
        Self { cpu: Some(name.into()), ..Self::default() }
    }

    /// The CPU that the flags alone stand for, if they name any.
    pub fn flag_cpu(&self) -> Result<Option<&'static Cpu>, TargetError> {
        let default =
            self.gfx.map(|gfx| Cpu::default_for(gfx).ok_or(TargetError::UnknownGeneration(gfx))).transpose()?;
        match (self.cpu.as_deref().map(find).transpose()?, self.gfx) {
            (Some(cpu), Some(gfx)) if cpu.generation != gfx => {
                Err(TargetError::GenerationConflict { gfx, cpu: cpu.name.into() })
            }
            (named, _) => Ok(named.or(default)),
        }
    }

    /// The target of a function with these `target-cpu` and `target-features` attributes.
    pub fn resolve(&self, own_cpu: Option<&str>, own_features: Option<&str>) -> Result<Target, TargetError> {
        let asked = self.flag_cpu()?;
        let own = own_cpu.filter(|name| !matches!(*name, "" | "generic" | "generic-hsa")).map(find).transpose()?;
        let cpu = match (own, asked) {
            // Instructions selected for one generation mean something else on another.
            (Some(own), Some(asked)) if own.generation != asked.generation => {
                let flag =
                    self.cpu.as_ref().map_or(format!("--gfx {}", asked.generation), |cpu| format!("--mcpu {cpu}"));
                return Err(TargetError::FileConflict { flag, own: own.name, generation: own.generation });
            }
            _ => own.or(asked).ok_or(TargetError::Unspecified)?,
        };
        let bounds = if self.relaxed_bounds { "+relaxed-buffer-oob-mode" } else { "" };
        Ok(Target::new(cpu, own_features.unwrap_or_default()).with_features(&self.features).with_features(bounds))
    }
}
