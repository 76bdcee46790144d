//! Finding llc and the tools of the same LLVM, and running them.

use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::Error;

/// The LLVM that the plugin is written for.
pub(super) const PLUGIN_MAJOR: u32 = 22;

/// An llc executable.
#[derive(Clone, Debug)]
pub struct Llc {
    pub(super) path: PathBuf,
    /// All that `--version` prints.
    pub(super) version: String,
    pub(super) major: u32,
}

/// What a program wrote.
#[derive(Clone, Debug)]
pub struct Compiled {
    /// Its standard output.
    pub output: Vec<u8>,
    /// Its warnings and remarks.
    pub messages: String,
}

impl Compiled {
    /// The output as text.
    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.output)
    }
}

impl Llc {
    /// The llc that the user chose, or else `llc-22` or `llc` from `PATH`.
    pub fn find(chosen: Option<&Path>) -> Result<Self, Error> {
        let path = match chosen {
            Some(path) => on_path(path).unwrap_or(path.into()),
            None => on_path(format!("llc-{PLUGIN_MAJOR}")).or_else(|| on_path("llc")).ok_or_else(|| {
                Error::Missing(format!(
                    "found neither llc-{PLUGIN_MAJOR} nor llc on PATH; \
                     install LLVM {PLUGIN_MAJOR} (Debian: llvm-{PLUGIN_MAJOR}-dev) or name one with --llc"
                ))
            })?,
        };
        let version = run(Command::new(&path).arg("--version"), None)?.text().into_owned();
        let major = version.split_once("LLVM version ").and_then(|(_, rest)| rest.split('.').next()?.parse().ok());
        let major = major.ok_or_else(|| Error::Missing(format!("{} is not LLVM's llc", path.display())))?;
        Ok(Self { path, version, major })
    }

    /// Another program of the same LLVM: the one beside llc, or else the one with its version suffix.
    pub(super) fn tool(&self, name: &str) -> Result<Command, Error> {
        let major = self.major;
        let beside = self.path.canonicalize().ok().map(|llc| llc.with_file_name(name)).filter(|tool| tool.is_file());
        beside.or_else(|| on_path(format!("{name}-{major}"))).map(Command::new).ok_or_else(|| {
            Error::Missing(format!("found no {name} for {}; install it (Debian: llvm-{major})", self.path.display()))
        })
    }

    /// The text of a bitcode file.
    pub fn disassemble(&self, bitcode: &Path) -> Result<String, Error> {
        Ok(run(self.tool("llvm-dis")?.args(["-o", "-", "--"]).arg(bitcode), None)?.text().into_owned())
    }
}

fn on_path(name: impl AsRef<OsStr>) -> Option<PathBuf> {
    let name = Path::new(&name);
    let directories = std::env::var_os("PATH").filter(|_| name.components().count() == 1)?;
    std::env::split_paths(&directories).map(|directory| directory.join(name)).find(|path| path.is_file())
}

/// Runs `command` to its end, with `input` as its standard input. Any exit but 0 is an error.
pub(super) fn run(command: &mut Command, input: Option<&str>) -> Result<Compiled, Error> {
    let program = command.get_program().display().to_string();
    let _span = tracing::info_span!("run", ?command).entered();
    let spool = |text: &str| {
        let mut file = tempfile::tempfile()?;
        file.write_all(text.as_bytes())?;
        file.rewind().map(|()| Stdio::from(file))
    };
    let stdin = input.map_or(Ok(Stdio::null()), spool).map_err(Error::io("write a temporary file"))?;
    let output = command.stdin(stdin).output().map_err(Error::io(format!("run {program}")))?;
    let messages = String::from_utf8_lossy(&output.stderr).trim_end().to_string();
    if !output.status.success() {
        return Err(Error::Failed { program, status: output.status, messages });
    }
    Ok(Compiled { output: output.stdout, messages })
}
