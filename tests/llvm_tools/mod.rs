//! Running egmerge, llc and clang on files in a scratch folder. A missing tool fails the test.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

pub const EGMERGE: &str = env!("CARGO_BIN_EXE_egmerge");

/// A kernel with two scalar loads that have a hole between them, which LLVM's pass does not merge.
pub const KERNEL: &str = r#"target triple = "amdgcn-amd-amdhsa"
define amdgpu_kernel void @holes(ptr addrspace(4) %in, ptr addrspace(1) %out) {
  %far = getelementptr inbounds i8, ptr addrspace(4) %in, i64 12
  %a = load i32, ptr addrspace(4) %in, align 16
  %b = load i32, ptr addrspace(4) %far, align 4
  %product = mul i32 %a, %b
  store i32 %product, ptr addrspace(1) %out
  ret void
}
"#;

pub struct Scratch(tempfile::TempDir);

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// The output of a run that succeeded without a word.
    #[track_caller]
    pub fn quiet(self) -> String {
        assert_eq!((self.code, self.stderr.as_str()), (Some(0), ""));
        self.stdout
    }

    #[track_caller]
    pub fn says(self, code: i32, message: &str) -> Self {
        assert!(self.code == Some(code) && self.stderr.contains(message), "expected {code} and `{message}`: {self:#?}");
        self
    }
}

impl Scratch {
    pub fn with(name: &str, text: &str) -> Self {
        let scratch = Self(tempfile::tempdir().unwrap());
        scratch.write(name, text);
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub fn script(&self, name: &str, body: &str) {
        // A child writes it: a descriptor of this process could leak into another test's fork,
        // and the script would then be busy.
        self.write("script", &format!("#!/bin/sh\n{body}\n"));
        self.run("cp", &format!("script {name}")).quiet();
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// `program` in the folder, with `arguments` split at spaces.
    pub fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(self.0.path()).stdin(Stdio::null());
        command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")).env_remove("RUST_LOG");
        command
    }

    pub fn run(&self, program: &str, arguments: &str) -> Ran {
        finish(&mut self.command(program, arguments))
    }
}

pub fn finish(command: &mut Command) -> Ran {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; tests/run installs the tools"));
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ran { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// The opcodes in `assembly` that start with `prefix`.
pub fn opcodes<'a>(assembly: &'a str, prefix: &str) -> Vec<&'a str> {
    assembly.lines().filter_map(|line| line.split_whitespace().next()).filter(|word| word.starts_with(prefix)).collect()
}
