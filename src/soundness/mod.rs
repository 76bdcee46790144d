//! Testing rules against a reference interpreter on generated functions.

mod compare;
mod generate;
mod machine;

pub use compare::{Verdict, compare};
pub use generate::Recipe;
