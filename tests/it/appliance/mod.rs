//! What surrounds the product: its description, metrics, checks, SDK and examples.

mod doctor;
mod examples;
mod metrics;
mod openapi;
mod python;
mod sdk;
mod shapes;
mod traces;
mod unseen;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Output;

use tokio::process::Command;

use crate::support::{App, KEY};

fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Runs a shell script in `folder`, with the project's root in `$PROJECT`.
fn shell(folder: &Path, script: &str) -> String {
    let mut command = std::process::Command::new("sh");
    succeeded(command.args(["-ec", script]).env("PROJECT", project("")).current_dir(folder).output().unwrap())
}

#[track_caller]
fn succeeded(output: Output) -> String {
    let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{out}\n{errors}");
    out
}

/// A folder in which `script` has run since the project's `inputs` last changed.
fn prepared(name: &str, inputs: &str, script: &str) -> PathBuf {
    let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::create_dir_all(&home).unwrap();
    let lock = File::create(home.join("lock")).unwrap();
    lock.lock().unwrap();
    let wanted = shell(&project(""), &format!("cksum {inputs}")) + script;
    if !fs::read_to_string(home.join("prepared")).is_ok_and(|present| present == wanted) {
        shell(&home, script);
        fs::write(home.join("prepared"), wanted).unwrap();
    }
    home
}

/// A program with what a client of `app` needs in its environment.
fn client(app: &App, program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).kill_on_drop(true);
    command.env("ERRAND_SERVER", &app.url).env("ERRAND_API_KEY", KEY).current_dir(app.home.path());
    command
}
