//! Reference semantics and soundness properties.
