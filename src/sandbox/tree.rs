//! Whole-tree work on a folder that a shell may have left in any state: very deep, unreadable or
//! full of links. Nothing here recurses or follows a link.

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;

use cap_std::fs::{Dir, Metadata, MetadataExt, Permissions, PermissionsExt};
use rustix::fs::{AtFlags, Gid, Mode, OFlags, Uid};

/// The user and group of a jail that root starts. Debian and systemd give this id to no account, whereas other
/// services may run as `nobody` and could then reach into a jail.
pub const JAIL_ID: u32 = 65533;
/// What any entry costs, so that a limit in bytes also bounds their number.
pub const BLOCK: u64 = 4096;
/// Each level of a walk holds descriptors.
const MAX_DEPTH: usize = 100;

pub fn cost(metadata: &Metadata) -> u64 {
    metadata.len().max(metadata.blocks().saturating_mul(512)).max(BLOCK)
}

/// The bytes that `top` holds, or `u64::MAX` if they pass `limit` or the tree is too deep to count.
/// `visit` sees each entry before it is entered.
pub fn measure(top: &Dir, limit: u64, mut visit: impl FnMut(&Dir, &OsStr, &Metadata)) -> io::Result<u64> {
    let mut total = 0u64;
    let mut levels = vec![(top.try_clone()?, top.entries()?)];
    while let Some((dir, entries)) = levels.last_mut() {
        let Some(Ok(entry)) = entries.next() else {
            levels.pop();
            continue;
        };
        // A running shell may remove an entry at any moment.
        let Ok(metadata) = entry.metadata() else { continue };
        let name = entry.file_name();
        visit(dir, &name, &metadata);
        total = total.saturating_add(cost(&metadata));
        if total > limit {
            return Ok(u64::MAX);
        }
        if metadata.is_dir() {
            let Ok(level) = enter(dir, &name, &metadata).and_then(|dir| dir.entries().map(|all| (dir, all))) else {
                continue;
            };
            if levels.len() == MAX_DEPTH {
                return Ok(u64::MAX);
            }
            levels.push(level);
        }
    }
    Ok(total)
}

fn enter(parent: &Dir, name: &OsStr, metadata: &Metadata) -> io::Result<Dir> {
    unlock(parent, name, metadata)?;
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let opened: OwnedFd = rustix::fs::openat(parent, name, flags, Mode::empty())?;
    Ok(Dir::from(opened))
}

/// Gives the owner back the right to read a file, or to read and change a folder.
pub fn unlock(parent: &Dir, name: &OsStr, metadata: &Metadata) -> io::Result<()> {
    let needed = if metadata.is_dir() { 0o700 } else { 0o400 };
    if metadata.mode() & needed == needed || !(metadata.is_dir() || metadata.is_file()) {
        return Ok(());
    }
    parent.set_permissions(name, Permissions::from_mode(metadata.mode() & 0o777 | needed))
}

/// For root to call. A failure leaves the entry as it was, closed to the jail.
pub fn give_to_jail(parent: &Dir, name: &OsStr, metadata: &Metadata) {
    if metadata.uid() != JAIL_ID {
        let (user, group) = (Uid::from_raw(JAIL_ID), Gid::from_raw(JAIL_ID));
        _ = rustix::fs::chownat(parent, name, Some(user), Some(group), AtFlags::SYMLINK_NOFOLLOW);
    }
}

/// Removes the folder `name`. Deeper folders are moved up to its top first, so depth costs nothing.
pub fn remove(parent: &Dir, name: &OsStr) -> io::Result<()> {
    let metadata = parent.symlink_metadata(name)?;
    if !metadata.is_dir() {
        return parent.remove_file(name);
    }
    let top = enter(parent, name, &metadata)?;
    let mut waiting = Vec::new();
    flatten_into(&top, &top, &mut waiting)?;
    while let Some(next) = waiting.pop() {
        flatten_into(&top.open_dir(&next)?, &top, &mut waiting)?;
        top.remove_dir(&next)?;
    }
    parent.remove_dir(name)
}

/// Removes the files of `dir` and moves its folders into `top`, noting their new names.
fn flatten_into(dir: &Dir, top: &Dir, moved: &mut Vec<String>) -> io::Result<()> {
    for entry in dir.entries()?.collect::<io::Result<Vec<_>>>()? {
        if !entry.file_type()?.is_dir() && !entry.metadata()?.is_dir() {
            entry.remove_file()?;
            continue;
        }
        let new_name = format!("{:032x}", rand::random::<u128>());
        unlock(dir, &entry.file_name(), &entry.metadata()?)?;
        dir.rename(entry.file_name(), top, &new_name)?;
        moved.push(new_name);
    }
    Ok(())
}
