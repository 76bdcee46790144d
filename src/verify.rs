//! Ill-formed memory instructions.
