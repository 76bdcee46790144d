//! An e-graph optimizer for the memory instructions of AMD GPU code.

pub mod analysis;
pub mod check;
pub mod diagnostic;
pub mod egraph;
pub mod emit;
pub mod extract;
pub mod isa;
pub mod llvm;
pub mod mir;
mod optimize;
mod options;
pub mod report;
pub mod soundness;
pub mod target;
pub mod verify;

pub use extract::Restraint;
pub use optimize::{Counts, Merge, Optimized, Outcome, optimize};
pub use options::Options;
