//! An e-graph optimizer for the memory instructions of AMD GPU code.
//!
//! [`optimize`] takes LLVM Machine IR and returns it with its loads and stores merged. Each changed
//! function is proved equivalent to its input, or else left as it was.
//!
//! ```
//! use egmerge::target::TargetRequest;
//! use egmerge::{Options, optimize};
//!
//! let mir = "
//! name: two_loads
//! body: |
//!   bb.0:
//!     %0:sgpr_64 = COPY $sgpr0_sgpr1
//!     %1:sreg_32_xm0_xexec = S_LOAD_DWORD_IMM %0, 0, 0 :: (invariant load (s32), addrspace 4)
//!     %2:sreg_32_xm0_xexec = S_LOAD_DWORD_IMM %0, 12, 0 :: (invariant load (s32), addrspace 4)
//!     S_ENDPGM 0, implicit %1, implicit %2
//! ";
//! let options = Options { target: TargetRequest::cpu("gfx1030"), ..Options::default() };
//! let optimized = optimize(mir, &options)?;
//!
//! assert!(optimized.text.contains("S_LOAD_DWORDX4_IMM %0, 0, 0"));
//! assert_eq!(optimized.functions[0].after.scalar, 1);
//! # Ok::<(), egmerge::diagnostic::Diagnostic>(())
//! ```
//!
//! The stable interface is what this page re-exports, with [`check::check`], [`verify::verify`],
//! [`egraph::RuleSet`], [`extract::Costs`], [`target::TargetRequest`] and [`diagnostic`]. The rest of
//! the modules are the stages, in the order [`mir`], [`target`], [`isa`], [`analysis`], [`egraph`],
//! [`extract`], [`emit`]. They are public for experiments, and may change in any release.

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
