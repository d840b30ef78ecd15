//! Workspace files and bubblewrap.

#![allow(unsafe_code, reason = "isolating a child takes system calls between fork and exec")]

#[cfg(target_os = "linux")]
mod bubblewrap;
mod capture;
mod filter;
mod folder;
mod host;
mod jail;
mod jailed;
#[cfg(target_os = "linux")]
mod launcher;
#[cfg(target_os = "linux")]
mod memory;
mod path;
#[cfg(target_os = "linux")]
mod privilege;
mod shell;
mod tree;
#[cfg(target_os = "linux")]
mod view;
pub mod waiting;

pub use capture::Captured;
pub use filter::FILTER_TIME;
pub use folder::{Entry, FOLDER_LIMIT, FileError, Folder, Folders, Listing};
pub use host::{NoSandbox, Sandbox, SandboxSettings, machine_memory};
pub use jail::{Jail, JailError, JailLimits, PROXY_URL};
pub use jailed::{Exit, JailOutput, Jailed};
#[cfg(target_os = "linux")]
pub use launcher::launcher_main;
pub use path::{WORKSPACE, check_folder_path, check_path};

/// There are no jails to launch on this platform.
#[cfg(not(target_os = "linux"))]
pub fn launcher_main() -> Option<std::process::ExitCode> {
    None
}
