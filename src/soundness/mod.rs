//! Testing rules on generated functions, against a reference interpreter.
//!
//! [`Recipe`] makes functions, [`compare`] runs two texts in the same worlds, and [`Trial`] puts
//! the optimizer between them. Nothing here knows one rule from another, so a new rule is tested
//! as soon as it is in a rule set.

mod compare;
mod generate;
mod machine;
mod trial;

pub use compare::{Verdict, compare};
pub use generate::Recipe;
pub use trial::{Counterexample, Problem, Tally, Trial, judge};
