//! Building the C++ shim for the user's LLVM, and keeping it in a cache.
//!
//! The library is named after all that went into it, so a cached one is never stale. It starts
//! the `egmerge` beside it, so each executable gets a folder with links to both.

use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
#[cfg(unix)]
use std::os::unix::fs::symlink;
#[cfg(windows)]
use std::os::windows::fs::symlink_file as symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::llc::{PLUGIN_MAJOR, run};
use super::server::FUNCTION_NAME;
use super::{Error, Llc, fingerprint};

const SOURCES: [(&str, &str); 6] = [
    ("pass.cpp", include_str!("shim/pass.cpp")),
    ("connection.h", include_str!("shim/connection.h")),
    ("trial.h", include_str!("shim/trial.h")),
    ("apply.h", include_str!("shim/apply.h")),
    ("names.h", include_str!("shim/names.h")),
    ("describe.h", include_str!("shim/describe.h")),
];

/// A flag of `egmerge serve`, which the plugin offers as `-egmerge-NAME`.
#[derive(Clone, Debug, Hash)]
pub struct PluginOption {
    /// Its name without dashes in front.
    pub name: String,
    /// Its line in llc's help.
    pub help: String,
    /// Whether `=VALUE` follows.
    pub takes_value: bool,
}

/// A built plugin, with the options that it is to run with.
#[derive(Clone, Debug)]
pub struct Plugin {
    /// The library.
    pub path: PathBuf,
    /// Its options in llc's spelling.
    pub flags: Vec<OsString>,
}

impl Plugin {
    /// Names the language that the shim speaks. The server answers only its own shim.
    pub fn protocol() -> String {
        fingerprint(SOURCES)
    }

    /// The plugin that loads into `llc` and starts `executable`. It is compiled if `cache` lacks it.
    pub fn build(llc: &Llc, executable: &Path, options: &[PluginOption], cache: &Path) -> Result<Self, Error> {
        if llc.major < PLUGIN_MAJOR {
            return Err(Error::Missing(format!(
                "the plugin needs LLVM {PLUGIN_MAJOR} or later, and {} is LLVM {}; \
                 install LLVM {PLUGIN_MAJOR} with its headers (Debian: llvm-{PLUGIN_MAJOR}-dev)",
                llc.path.display(),
                llc.major
            )));
        }
        let settings = settings(options);
        let release = llc.version.lines().find(|line| line.contains("LLVM version"));
        let build = fingerprint((&settings, release, llc.path.canonicalize().ok()));
        let builds = cache.join(format!("llvm-{}-{build}", llc.major));
        let folder = builds.join(fingerprint(executable));
        let path = folder.join("egmerge.so");
        if !path.exists() {
            let cannot_write = || Error::io(format!("write to the cache {}", cache.display()));
            fs::create_dir_all(&folder).map_err(cannot_write())?;
            // A parallel build asks many times at once, and one compilation serves all.
            let lock = fs::File::create(builds.join("lock")).map_err(cannot_write())?;
            lock.lock().map_err(cannot_write())?;
            let library = builds.join("shim.so");
            if !library.exists() {
                compile(llc, &settings, &library)?;
            }
            let keep_existing = |result: std::io::Result<()>| match result {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
                other => other.map_err(cannot_write()),
            };
            keep_existing(symlink(executable, folder.join("egmerge")))?;
            keep_existing(fs::hard_link(&library, &path))?;
        }
        Ok(Self { path, flags: Vec::new() })
    }
}

fn settings(options: &[PluginOption]) -> String {
    let row = |PluginOption { name, help, takes_value }: &PluginOption| {
        format!("  {{\"egmerge-{name}\", {help:?}, {takes_value}}},\n")
    };
    format!(
        "#define FUNCTION_NAME {FUNCTION_NAME:?}\n#define PROTOCOL {:?}\n\
         const struct {{ const char *Name, *Help; bool TakesValue; }} OPTIONS[] = {{\n{}}};\n",
        Plugin::protocol(),
        options.iter().map(row).collect::<String>()
    )
}

fn compile(llc: &Llc, settings: &str, library: &Path) -> Result<(), Error> {
    let config = |flag| Ok::<_, Error>(run(llc.tool("llvm-config")?.arg(flag), None)?.text().trim().to_string());
    let headers = config("--includedir")?;
    if !Path::new(&headers).join("llvm/Target/RegisterTargetPassConfigCallback.h").exists() {
        let major = llc.major;
        return Err(Error::Missing(format!(
            "the plugin needs the headers of LLVM {major}, which are not in {headers}; \
             install them (Debian: llvm-{major}-dev)"
        )));
    }
    let cannot_write = || Error::io(format!("write beside {}", library.display()));
    let scratch = tempfile::tempdir_in(library.parent().unwrap_or(library)).map_err(cannot_write())?;
    for (name, text) in SOURCES.into_iter().chain([("settings.h", settings)]) {
        fs::write(scratch.path().join(name), text).map_err(cannot_write())?;
    }
    let built = scratch.path().join("shim.so");
    let chosen = std::env::var("CXX").unwrap_or_default();
    let mut words = chosen.split_whitespace();
    let mut compiler = Command::new(words.next().unwrap_or("c++"));
    // LLVM's symbols come from the program that loads the library.
    compiler.args(words).args(config("--cxxflags")?.split_whitespace());
    compiler.args(["-O1", "-fPIC", "-shared", "-fvisibility-inlines-hidden", "-o"]).arg(&built);
    match run(compiler.arg(scratch.path().join("pass.cpp")), None) {
        Err(Error::Io { action, source }) => Err(Error::Missing(format!(
            "cannot {action}: {source}; the plugin needs a C++ compiler: install one (Debian: g++) or set CXX"
        ))),
        result => result.and_then(|_| fs::rename(built, library).map_err(cannot_write())),
    }
}
