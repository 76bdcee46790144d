//! The commands that work with LLVM: `plugin`, `compare`, and the server behind the plugin.

mod compare;
mod forward;
pub mod ir;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use egmerge::Options;
use egmerge::llvm::{self, Llc, Plugin, Trials};

use super::args::OptimizerArgs;
use super::files;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Print the path of a plugin for `clang -fplugin=` and `llc -load`, and build it if need be
    Plugin(LlcChoice),
    /// Compile IR with stock llc and with the plugin, and compare the results
    Compare(Box<compare::Args>),
    /// Answer the plugin on standard input and output
    #[command(hide = true)]
    Serve(Box<ServeArgs>),
}

#[derive(Debug, clap::Args)]
pub struct LlcChoice {
    /// The llc whose LLVM is used [default: llc-22, or else llc, from PATH]
    #[arg(long, value_name = "PATH")]
    llc: Option<PathBuf>,
}

impl LlcChoice {
    fn find(&self) -> Result<Llc, llvm::Error> {
        Llc::find(self.llc.as_deref())
    }
}

#[derive(Debug, clap::Args)]
#[command(args_override_self = true)]
pub struct ServeArgs {
    /// What the plugin speaks
    protocol: String,

    /// Hold a function back to spare registers: LEVEL:FUNCTION, with tight, local, vector-only or untouched
    #[arg(long)]
    restrain: Vec<String>,

    /// Which functions are compiled on trial to keep their occupancy: none, doubtful or all
    #[arg(long, default_value = "doubtful")]
    trials: String,

    #[command(flatten)]
    optimizer: OptimizerArgs,
}

pub fn run(command: &Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Plugin(choice) => {
            let path = build_plugin(&choice.find()?)?.path;
            files::write("-".as_ref(), &[path.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
        }
        Command::Compare(args) => return compare::run(args),
        Command::Serve(args) => serve(args)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn build_plugin(llc: &Llc) -> anyhow::Result<Plugin> {
    let chosen = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = chosen.or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let cache = cache.context("there is no home folder to keep the plugin in; set XDG_CACHE_HOME")?;
    let executable = std::env::current_exe().context("cannot find the egmerge executable")?;
    Ok(Plugin::build(llc, &executable, &forward::plugin_options(), &cache.join("egmerge"))?)
}

fn serve(args: &ServeArgs) -> anyhow::Result<()> {
    anyhow::ensure!(
        args.protocol == Plugin::protocol(),
        "this plugin was built by another version of egmerge; use the one that `egmerge plugin` prints"
    );
    // Functions come one at a time, and the build that runs the compiler has the other cores.
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global()?;
    // Wrong options go to the plugin, which makes them an error of the compiler.
    let options = args.options().map_err(|error| format!("{error:#}"));
    Ok(llvm::serve(io::stdin().lock(), io::stdout().lock(), &options)?)
}

impl ServeArgs {
    fn options(&self) -> anyhow::Result<(Options, Trials)> {
        let restraints = self.restrain.iter().map(|text| llvm::parse_restraint(text).map_err(anyhow::Error::msg));
        let options = Options { restraints: restraints.collect::<Result<_, _>>()?, ..self.optimizer.options()? };
        Ok((options, self.trials.parse().map_err(anyhow::Error::msg)?))
    }
}
