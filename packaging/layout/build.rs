//! Has the linker put the code that most servers run side by side. The kernel maps an executable in runs of 64 KiB, so
//! scattered code would make nearly all of it resident.

use std::env::var;

const SCRIPT: &str = "packaging/layout/order.ld";

fn main() -> Result<(), std::env::VarError> {
    println!("cargo::rerun-if-changed={SCRIPT}");
    // The one target where Rust links with its own lld. Not every linker reads such a script.
    if var("PROFILE")? == "release" && var("TARGET")? == "x86_64-unknown-linux-gnu" {
        println!("cargo::rustc-link-arg-bins=-T{}/{SCRIPT}", var("CARGO_MANIFEST_DIR")?);
    }
    Ok(())
}
