//! Has the linker put the code that most servers run side by side. The kernel maps an executable in runs of 64 KiB, so
//! scattered code would make nearly all of it resident.

use std::env::var;
use std::path::Path;
use std::process::Command;

const SCRIPT: &str = "packaging/layout/order.ld";
const TARGET: &str = "x86_64-unknown-linux-gnu";

fn main() -> Result<(), std::env::VarError> {
    println!("cargo::rerun-if-changed={SCRIPT}");
    let flags = var("CARGO_ENCODED_RUSTFLAGS")?;
    let is_as_recorded = var("TARGET")? == TARGET && flags.contains("symbol-mangling-version=v0");
    if var("PROFILE")? == "release" && is_as_recorded && links_with_lld(&flags) {
        println!("cargo::rustc-link-arg-bins=-T{}/{SCRIPT}", var("CARGO_MANIFEST_DIR")?);
        // A megabyte less to read at every start.
        if glibc_minor().is_some_and(|minor| minor >= 36) {
            println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
        }
    }
    Ok(())
}

/// As rustup's toolchains do unless told otherwise. GNU ld takes minutes over the script, and others cannot read it.
fn links_with_lld(flags: &str) -> bool {
    let sysroot = var("RUSTC").ok().and_then(|rustc| output(&rustc, "--print=sysroot"));
    let has_lld = sysroot.is_some_and(|root| Path::new(&format!("{root}/lib/rustlib/{TARGET}/bin/gcc-ld")).exists());
    has_lld && !flags.contains("link") && var("RUSTC_LINKER").is_err()
}

fn glibc_minor() -> Option<u32> {
    output("getconf", "GNU_LIBC_VERSION")?.split('.').nth(1)?.parse().ok()
}

fn output(program: &str, argument: &str) -> Option<String> {
    let bytes = Command::new(program).arg(argument).output().ok()?.stdout;
    Some(String::from_utf8(bytes).ok()?.trim().into())
}
