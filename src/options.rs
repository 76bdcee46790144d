//! The settings of an optimizer run.

use std::collections::BTreeMap;

use crate::target::TargetRequest;

/// How a run is set up. The default suits a file that names its own CPU.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The CPU and features.
    pub target: TargetRequest,
    /// Never read a byte or a channel that the input does not read.
    pub no_overfetch: bool,
    /// Skip the validator.
    pub no_check: bool,
    /// Functions that are held back, by name.
    pub restraints: BTreeMap<String, Restraint>,
}

/// How far a function is held back to spare registers, from not at all to wholly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Restraint {
    /// The budget that the occupancy allows.
    #[default]
    None,
    /// A smaller register budget.
    Tight,
    /// Only exact merges within a block, of up to eight dwords.
    Local,
    /// No change.
    Untouched,
}
