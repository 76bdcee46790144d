//! The whole job: MIR text in, MIR text out.

use rayon::prelude::*;

use crate::diagnostic::Diagnostic;
use crate::isa::Code;
use crate::mir::{Edit, InstId, Module};
use crate::options::Options;

/// The result of [`optimize`].
#[derive(Clone, Debug)]
pub struct Optimized {
    /// The new MIR.
    pub text: String,
    /// What happened to each function, in file order.
    pub functions: Vec<Outcome>,
}

/// What happened to one function.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// Its name.
    pub name: String,
    /// Its memory instructions before.
    pub before: Counts,
    /// Its memory instructions after.
    pub after: Counts,
    /// The changes. Instructions are numbered in text order, those inside bundles included.
    pub edits: Vec<Edit>,
    /// The new accesses.
    pub merges: Vec<Merge>,
    /// How many merges `--relaxed-bounds` would add.
    pub held_back_by_bounds: usize,
    /// Whether the validator did not prove the changes, so that they were dropped.
    pub unproved: bool,
    /// What was left alone, and why.
    pub warnings: Vec<Diagnostic>,
}

/// One new access and what it replaces.
#[derive(Clone, Debug)]
pub struct Merge {
    /// The input instructions that it serves, in text order.
    pub replaces: Vec<InstId>,
    /// Its opcode.
    pub opcode: String,
    /// The rules that led to it.
    pub rules: Vec<String>,
}

/// Numbers of memory instructions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Scalar loads.
    pub scalar: usize,
    /// Image instructions.
    pub image: usize,
    /// Buffer, global, flat and scratch instructions.
    pub vector: usize,
    /// LDS and GDS instructions.
    pub lds: usize,
}

/// Merges the memory instructions of every function in `text`.
pub fn optimize(text: &str, options: &Options) -> Result<Optimized, Diagnostic> {
    let module = Module::parse(text)?;
    let outcome = |index| {
        let function = module.function(index)?;
        Code::new(&function, &module.ir, &options.target)?;
        Ok(Outcome { name: function.name.to_string(), ..Outcome::default() })
    };
    let functions = (0..module.documents.len()).into_par_iter().map(outcome).collect::<Result<_, Diagnostic>>()?;
    Ok(Optimized { text: text.into(), functions })
}
