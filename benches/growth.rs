//! How time and peak memory of each command grow with ten times the input. Needs GNU time.
//!
//! Arguments, if any, name the shapes to run.

#[path = "../tests/support/shapes.rs"]
mod shapes;

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

const COMMANDS: [(&str, &[&str]); 5] = [
    ("optimize", &["in.mir", "-o", "out.mir"]),
    ("check", &["check", "in.mir", "out.mir"]),
    ("verify", &["verify", "in.mir"]),
    ("--json", &["in.mir", "--json", "/dev/null"]),
    ("--dump-egraph", &["in.mir", "--dump-egraph", "/dev/null"]),
];

/// The seconds of the faster of two runs, and the peak megabytes.
fn measure(folder: &Path, arguments: &[&str]) -> (f64, f64) {
    let run = |_| {
        let mut command = Command::new("time");
        command.args(["-f", "%M", env!("CARGO_BIN_EXE_egmerge")]).args(arguments).args(["--mcpu", shapes::CPU]);
        let start = Instant::now();
        let output = command.current_dir(folder).stdout(Stdio::null()).output().expect("GNU time");
        let messages = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{messages}");
        (start.elapsed().as_secs_f64(), messages.lines().last().unwrap().parse::<f64>().unwrap() * 1024e-6)
    };
    (0..2).map(run).min_by(|a, b| a.0.total_cmp(&b.0)).unwrap()
}

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    println!(
        "{:17} {:14} {:>8} {:>8} {:>7} {:>8} {:>8}",
        "shape", "command", "MB in", "seconds", "growth", "peak MB", "allowed"
    );
    for (name, shape) in
        shapes::SHAPES.into_iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name))
    {
        let size = if name.starts_with("nested") || ["chained-blocks", "functions"].contains(&name) {
            10_000
        } else {
            100_000
        };
        let [small, large] = [size / 10, size].map(|size| {
            let (folder, text) = (tempfile::tempdir().unwrap(), shape(size));
            std::fs::write(folder.path().join("in.mir"), &text).unwrap();
            (COMMANDS.map(|(_, arguments)| measure(folder.path(), arguments)), text.len() as f64 / 1e6)
        });
        for (((command, _), (short, _)), (long, peak)) in COMMANDS.into_iter().zip(small.0).zip(large.0) {
            let megabytes = large.1;
            println!(
                "{name:17} {command:14} {megabytes:8.1} {long:8.2} {:6.1}x {peak:8.0} {:8.0}",
                long / short,
                8.0 * megabytes + 30.0
            );
        }
    }
}
