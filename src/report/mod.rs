//! The alternatives, as JSON, text and HTML.
