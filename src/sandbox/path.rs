//! Which paths name something inside a folder.

use super::FileError;
use crate::session::text::excerpt;

/// Where the shell sees the workspace.
pub const WORKSPACE: &str = "/workspace";

const MAX_PATH_BYTES: usize = 1024;
const MAX_NAME_BYTES: usize = 255;
const MAX_NAMES: usize = 64;

/// The normal form of a file's path: relative, with single slashes and no `.`.
pub fn check_path(path: &str) -> Result<String, FileError> {
    let normal = check_folder_path(path)?;
    if normal.is_empty() || path.ends_with('/') {
        return Err(bad_path(path, "does not name a file; give a path such as notes/plan.md"));
    }
    Ok(normal)
}

/// As `check_path`, but the folder's own top is allowed, and reads "".
pub fn check_folder_path(path: &str) -> Result<String, FileError> {
    if path.len() > MAX_PATH_BYTES {
        return Err(bad_path(path, &format!("is longer than {MAX_PATH_BYTES} bytes")));
    }
    if path.contains('\0') {
        return Err(bad_path(path, "contains a NUL character"));
    }
    let relative = match path.strip_prefix(WORKSPACE) {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => rest,
        _ if path.starts_with('/') => return Err(bad_path(path, "is outside the workspace; give a relative path")),
        _ => path,
    };
    let names: Vec<&str> = relative.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
    if names.contains(&"..") {
        return Err(bad_path(path, "contains `..`; give a path inside the workspace without it"));
    }
    if names.iter().any(|name| name.len() > MAX_NAME_BYTES) {
        return Err(bad_path(path, &format!("has a name longer than {MAX_NAME_BYTES} bytes")));
    }
    if names.len() > MAX_NAMES {
        return Err(bad_path(path, &format!("is more than {MAX_NAMES} folders deep")));
    }
    Ok(names.join("/"))
}

pub(super) fn bad_path(path: &str, fault: &str) -> FileError {
    FileError::BadPath(format!("the path \"{}\" {fault}", excerpt(path, 120)))
}
