//! The settings of an optimizer run.

use std::collections::BTreeMap;

use crate::egraph::RuleSet;
use crate::extract::{Costs, Restraint};
use crate::target::TargetRequest;

/// How a run is set up. The default suits a file that names its own CPU.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The CPU and features.
    pub target: TargetRequest,
    /// The rewrite rules.
    pub rules: RuleSet,
    /// The cost tables.
    pub costs: Costs,
    /// Never read a byte or a channel that the input does not read.
    pub no_overfetch: bool,
    /// Fill in [`crate::Outcome::held_back_by_bounds`], which takes a second saturation.
    pub count_held_back: bool,
    /// Leave [`crate::Outcome::edits`] and [`crate::Outcome::merges`] empty, which saves time and memory.
    pub omit_changes: bool,
    /// Skip the validator.
    pub no_check: bool,
    /// Functions that are held back, by name.
    pub restraints: BTreeMap<String, Restraint>,
}
