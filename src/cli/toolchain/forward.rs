//! The optimizer's flags on their way through llc. They are read off clap's definition, so a new
//! flag reaches the plugin by itself.

use std::ffi::OsString;

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args};
use egmerge::llvm::PluginOption;

use super::ServeArgs;
use crate::cli::args::OptimizerArgs;

/// Inside the compiler, each function's subtarget says these.
const TARGET_FLAGS: [&str; 3] = ["gfx", "mcpu", "mattr"];

/// The flags that `T` defines, with their long names.
fn flags_of<T: Args>() -> Vec<(String, Arg)> {
    let command = T::augment_args(clap::Command::new("flags"));
    let named = command.get_arguments().filter_map(|flag| Some((flag.get_long()?.to_string(), flag.clone())));
    named.filter(|(name, _)| !TARGET_FLAGS.contains(&name.as_str())).collect()
}

pub fn plugin_options() -> Vec<PluginOption> {
    let option = |(name, flag): (String, Arg)| PluginOption {
        name,
        help: flag.get_help().map(ToString::to_string).unwrap_or_default(),
        takes_value: flag.get_action().takes_values(),
    };
    flags_of::<ServeArgs>().into_iter().map(option).collect()
}

/// The [`OptimizerArgs`] of the same command, as `-egmerge-...` options. It defines no flag itself.
#[derive(Debug)]
pub struct Forwarded(pub Vec<OsString>);

impl clap::FromArgMatches for Forwarded {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut options = Vec::new();
        for (name, flag) in flags_of::<OptimizerArgs>() {
            let id = flag.get_id().as_str();
            let is_given = matches.value_source(id) == Some(ValueSource::CommandLine);
            for value in matches.get_raw(id).filter(|_| is_given).into_iter().flatten() {
                let mut option = OsString::from(format!("-egmerge-{name}"));
                if flag.get_action().takes_values() {
                    option.extend(["=".as_ref(), value]);
                }
                options.push(option);
            }
        }
        Ok(Self(options))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|updated| *self = updated)
    }
}

impl Args for Forwarded {
    fn augment_args(command: clap::Command) -> clap::Command {
        command
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        command
    }
}
