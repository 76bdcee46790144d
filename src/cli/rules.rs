//! Listing the rewrite rules, and testing them on generated functions.

use std::fmt::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use egmerge::Options;
use egmerge::soundness::Trial;

use super::args::OptimizerArgs;
use super::files;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// List the rewrite rules, or test them
    #[command(subcommand)]
    Rules(Action),
}

#[derive(Debug, clap::Subcommand)]
pub enum Action {
    /// Print each rule with its purpose and its guards
    List(OptimizerArgs),
    /// Run generated functions before and after the rules. Exits with 1 if a rule is wrong or never fires
    Test(TestArgs),
}

#[derive(Debug, clap::Args)]
pub struct TestArgs {
    /// A folder of your own rules, as for --rules
    #[arg(value_name = "DIR")]
    directory: Option<PathBuf>,

    /// How many functions to generate
    #[arg(long, value_name = "N", default_value_t = 20_000, value_parser = clap::value_parser!(u64).range(1..=1 << 31))]
    cases: u64,

    /// Which functions to generate
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    #[command(flatten)]
    optimizer: OptimizerArgs,
}

pub fn run(Command::Rules(action): &Command) -> anyhow::Result<ExitCode> {
    match action {
        Action::List(args) => list(&args.options()?),
        Action::Test(args) => test(args),
    }
}

fn list(options: &Options) -> anyhow::Result<ExitCode> {
    let mut text = String::new();
    for rule in options.rules.rules() {
        writeln!(text, "{}\n    {}", rule.name, rule.doc)?;
        let guards = rule.guard_names();
        if !guards.is_empty() {
            writeln!(text, "    if {}", guards.join(", "))?;
        }
    }
    files::write("-".as_ref(), text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn test(args: &TestArgs) -> anyhow::Result<ExitCode> {
    let mut optimizer = args.optimizer.clone();
    optimizer.rules.extend(args.directory.clone());
    let options = optimizer.options()?;
    anyhow::ensure!(
        options.target.flag_cpu()?.is_none() && options.target.features.is_empty(),
        "generated functions name their own CPU and features; leave out --gfx, --mcpu and --mattr"
    );
    let tally = match (Trial { seed: args.seed, cases: args.cases }).test_rules(&options) {
        Ok(tally) => tally,
        Err(counterexample) => {
            files::note(&format!("error: {}\nThe function is on standard output.", counterexample.problem));
            files::write("-".as_ref(), counterexample.to_string().as_bytes())?;
            return Ok(ExitCode::FAILURE);
        }
    };
    files::write("-".as_ref(), tally.to_string().as_bytes())?;
    let idle = tally.idle_rules();
    for rule in &idle {
        files::note(&format!("error: `{rule}` never fired, so nothing is known of it; try more --cases"));
    }
    Ok(if idle.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
