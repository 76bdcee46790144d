//! Driving llc and the plugin.
