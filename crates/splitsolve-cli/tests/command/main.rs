//! The command, run as a user runs it.

mod endings;
mod fitting;
mod solving;

use std::fs;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

/// A scratch folder to run the command in.
struct Folder(TempDir);

/// How a run ended.
#[derive(Debug)]
struct Ran {
    code: i32,
    out: String,
    err: String,
}

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_splitsolve"));
        command.args(line.split_whitespace()).current_dir(&self.0);
        command
    }

    /// Runs a line, and checks its exit code.
    #[track_caller]
    fn run(&self, line: &str, code: i32) -> Ran {
        let ran = Ran::from(self.command(line).output().unwrap());
        assert_eq!(ran.code, code, "{line}: {ran:?}");
        ran
    }

    #[track_caller]
    fn json(&self, line: &str, code: i32) -> Value {
        let ran = self.run(&format!("{line} --json"), code);
        assert_eq!(ran.err, "");
        serde_json::from_str(&ran.out).unwrap()
    }
}

impl From<Output> for Ran {
    fn from(Output { status, stdout, stderr }: Output) -> Self {
        let [out, err] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: status.code().expect("no signal ended it"), out, err }
    }
}

#[track_caller]
fn assert_near(found: &Value, expected: f64) {
    assert!((found.as_f64().unwrap() - expected).abs() < 1e-4, "{found} is not {expected}");
}

#[track_caller]
fn assert_has(text: &str, fragments: &[&str]) {
    assert!(fragments.iter().all(|fragment| text.contains(fragment)), "{text}");
}
