//! Has the linker put the code that most servers run side by side. The kernel maps an executable in runs of 64 KiB, so
//! scattered code would make nearly all of it resident.

use std::env::var;
use std::process::Command;

const SCRIPT: &str = "packaging/layout/order.ld";

fn main() -> Result<(), std::env::VarError> {
    println!("cargo::rerun-if-changed={SCRIPT}");
    // The script is recorded on this target, in these names, and a linker of the user's own choice may not read it.
    let flags = var("CARGO_ENCODED_RUSTFLAGS")?;
    let is_as_recorded = var("TARGET")? == "x86_64-unknown-linux-gnu" && flags.contains("symbol-mangling-version=v0");
    if var("PROFILE")? == "release" && is_as_recorded && !flags.contains("link") && var("RUSTC_LINKER").is_err() {
        println!("cargo::rustc-link-arg-bins=-T{}/{SCRIPT}", var("CARGO_MANIFEST_DIR")?);
        // A megabyte less to read at every start.
        if glibc_minor().is_some_and(|minor| minor >= 36) {
            println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
        }
    }
    Ok(())
}

fn glibc_minor() -> Option<u32> {
    let version = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout;
    String::from_utf8(version).ok()?.trim().split('.').nth(1)?.parse().ok()
}
