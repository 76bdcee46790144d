//! Equality saturation: from a group of accesses to an e-graph of their legal alternatives.
//!
//! Each rule has one root and says that a narrow access equals a part of a wider one. Two
//! accesses that widen to the same instruction share its e-class, and that is the merge.
//! Costs play no part here.

mod generators;
mod guards;
mod language;
mod parse;
mod rule;
mod saturate;
mod sexpr;

pub use generators::GENERATORS;
pub use guards::{BOUNDS_GUARD, GUARDS};
pub use language::{Node, Sort, Unit};
pub use rule::{Builtin, Rule, RuleSet};
pub use saturate::{MAX_ITERATIONS, MAX_NODES_PER_PIECE, NearMiss, Saturated, saturate};
