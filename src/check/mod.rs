//! Translation validation.
