//! LLVM as a neighbour: the plugin, the server behind it, and llc driven from IR.
//!
//! Nothing here is needed to optimize a MIR file, and every plan comes from the extractor. Binaries always
//! come from one uninterrupted llc run, because llc restarted from MIR builds wrong kernels.

mod assembly;
mod closed_loop;
mod comparison;
mod image_types;
mod kernarg_loads;
mod llc;
mod plugin;
mod server;
mod trials;
mod unit;

pub use assembly::{Measured, Metric, measure};
pub use closed_loop::{compile_without_harm, parse_restraint};
pub use comparison::{Comparison, Failure, FunctionPair, Row};
pub use image_types::image_type_errors;
pub use llc::{Compiled, Llc};
pub use plugin::{Plugin, PluginOption};
pub use server::serve;
pub use trials::Trials;
pub use unit::Unit;

/// Why LLVM could not do its part.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A program or a header is missing or too old. The text says what to install.
    #[error("{0}")]
    Missing(String),
    /// A program ran and failed.
    #[error("{program} failed ({status}):\n{messages}")]
    Failed {
        /// Its name.
        program: String,
        /// How it ended.
        status: std::process::ExitStatus,
        /// Its standard error.
        messages: String,
    },
    /// A file or a process could not be used.
    #[error("cannot {action}")]
    Io {
        /// What was tried.
        action: String,
        /// What the system said.
        source: std::io::Error,
    },
}

impl Error {
    fn io(action: impl std::fmt::Display) -> impl FnOnce(std::io::Error) -> Self {
        move |source| Self::Io { action: action.to_string(), source }
    }
}

/// A short name for `content`, for use in caches.
fn fingerprint(content: impl std::hash::Hash) -> String {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    format!("{:016x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(content))
}
