//! A folder per session that no path or link leads out of. Every call here blocks.

use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt as _, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use quick_cache::sync::Cache;
use rustix::fs::OFlags;
use rustix::io::Errno;
use schemars::JsonSchema;
use serde::Serialize;

use super::path::{bad_path, check_folder_path, check_path};
use super::tree;
use crate::session::SessionId;

/// The most that one session's folder may hold.
pub const FOLDER_LIMIT: u64 = 1 << 30;
const MAX_LISTED: usize = 1000;
const MAX_LISTED_FOLDERS: usize = 5000;
/// How the name of a file still being written starts.
const PARTIAL: &str = ".errand-partial-";
const UNSAFE_IN_A_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    /// The whole message.
    #[error("{0}")]
    BadPath(String),
    /// The path.
    #[error("there is no file or folder \"{0}\"")]
    NotFound(String),
    #[error("\"{path}\" is {bytes} bytes, over the limit of {limit}")]
    TooLarge { path: String, bytes: u64, limit: u64 },
    /// The limit in bytes.
    #[error("the workspace would pass its size limit of {0} bytes; remove some files first")]
    Full(u64),
    #[error("the server could not use its disk: {0}")]
    Io(#[from] io::Error),
}

#[derive(Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Listing {
    pub files: Vec<Entry>,
    pub truncated: bool,
}

#[derive(Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Entry {
    pub path: String,
    pub bytes: u64,
}

/// The folders of all sessions under one root.
#[derive(Clone)]
pub struct Folders(Arc<FolderRoot>);

struct FolderRoot {
    root: PathBuf,
    limit: u64,
    /// What recently written folders hold, so that a write need not count it again.
    used: Cache<String, Arc<Mutex<Option<u64>>>>,
}

impl Folders {
    pub fn new(root: PathBuf) -> Self {
        Self::with_limit(root, FOLDER_LIMIT)
    }

    pub fn with_limit(root: PathBuf, limit: u64) -> Self {
        Self(Arc::new(FolderRoot { root, limit, used: Cache::new(2048) }))
    }

    pub fn of(&self, session: &SessionId) -> Folder {
        // An id may come straight from a URL, so it is made one plain name whatever it holds.
        let name = match session.0.as_str() {
            "" => "%".into(),
            id => utf8_percent_encode(id, UNSAFE_IN_A_NAME).to_string(),
        };
        Folder { shared: self.0.clone(), name }
    }
}

/// One session's folder, made on the first write.
#[derive(Clone)]
pub struct Folder {
    shared: Arc<FolderRoot>,
    name: String,
}

impl Folder {
    /// A regular file's bytes, if there are at most `limit`.
    pub fn read(&self, path: &str, limit: u64) -> Result<Vec<u8>, FileError> {
        let (file, length) = self.open_file(path)?;
        if length > limit {
            return Err(FileError::TooLarge { path: check_path(path)?, bytes: length, limit });
        }
        let mut bytes = Vec::with_capacity(length as usize);
        file.take(length).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// A regular file, and its length.
    pub fn open_file(&self, path: &str) -> Result<(File, u64), FileError> {
        let path = check_path(path)?;
        // Without NONBLOCK, opening a FIFO waits for a writer.
        let mut options = OpenOptions::new();
        options.read(true).custom_flags(OFlags::NONBLOCK.bits() as i32);
        let file = self.open().and_then(|top| top.open_with(&path, &options)).map_err(|e| explain(e, &path))?;
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(explain(if metadata.is_dir() { Errno::ISDIR } else { Errno::NXIO }.into(), &path));
        }
        Ok((file.into_std(), metadata.len()))
    }

    /// Makes or replaces a file, and its parent folders. It is whole or absent, and durable on return.
    pub fn write(&self, path: &str, bytes: &[u8]) -> Result<(), FileError> {
        let path = check_path(path)?;
        let (parents, name) = path.rsplit_once('/').unwrap_or(("", &path));
        let used = self.used();
        let mut used = used.lock();
        let (top, fresh) = self.make()?;

        let old = if fresh { None } else { top.symlink_metadata(&path).ok() };
        let held = match *used {
            _ if fresh => 0,
            Some(held) => held,
            None => self.size()?,
        };
        let (freed, needed) = (old.as_ref().map_or(0, tree::cost), (bytes.len() as u64).max(tree::BLOCK));
        let after = held.saturating_sub(freed).saturating_add(needed);
        if after > self.shared.limit && needed > freed {
            return Err(FileError::Full(self.shared.limit));
        }

        // Replacing a script leaves it executable.
        let mode = old.filter(|old| old.is_file()).map_or(0o644, |old| old.mode() & 0o777 | 0o600);
        *used = None;
        let (dir, grown) = make_parents(top, parents).map_err(|e| explain(e, &path))?;
        replace(&dir, name, bytes, mode).map_err(|e| explain(e, &path))?;
        // Synced last, when a journalling file system has already committed them.
        grown.iter().try_for_each(sync)?;
        if fresh {
            self.sync_root()?;
        }
        *used = Some(after.saturating_add(grown.len() as u64 * tree::BLOCK));
        Ok(())
    }

    /// The regular files at or under `path` ("" for all), sorted. When there are too many, the shallowest are kept.
    pub fn list(&self, path: &str) -> Result<Listing, FileError> {
        let path = check_folder_path(if path == "/" { "" } else { path })?;
        let mut listing = Listing::default();
        let top = match self.open() {
            Err(error) if error.kind() == ErrorKind::NotFound && path.is_empty() => return Ok(listing),
            top => top.map_err(|e| explain(e, &path))?,
        };
        let metadata = top.metadata(format!("./{path}")).map_err(|e| explain(e, &path))?;
        if metadata.is_file() {
            listing.files.push(Entry { path, bytes: metadata.len() });
            return Ok(listing);
        }
        let mut folders = vec![if path.is_empty() { path } else { path + "/" }];
        let mut next = 0;
        while let Some(prefix) = folders.get(next).cloned() {
            next += 1;
            let Ok(entries) = top.read_dir(format!("./{prefix}")) else {
                listing.truncated = true;
                continue;
            };
            let mut entries: Vec<_> = entries.flatten().map(|entry| (entry.file_name(), entry)).collect();
            entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
            for (name, entry) in entries {
                let name = name.to_string_lossy();
                let Ok(metadata) = entry.metadata() else { continue };
                if metadata.is_dir() {
                    listing.truncated |= folders.len() == MAX_LISTED_FOLDERS;
                    folders.extend((folders.len() < MAX_LISTED_FOLDERS).then(|| format!("{prefix}{name}/")));
                } else if metadata.is_file() && !name.starts_with(PARTIAL) {
                    if listing.files.len() == MAX_LISTED {
                        listing.truncated = true;
                        next = folders.len();
                        break;
                    }
                    listing.files.push(Entry { path: format!("{prefix}{name}"), bytes: metadata.len() });
                }
            }
        }
        listing.files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(listing)
    }

    /// Removes the folder and all in it, if it was ever made.
    pub fn erase(&self) -> io::Result<()> {
        let used = self.used();
        let mut used = used.lock();
        *used = None;
        // A shell that was just cancelled may change the folder for a moment longer.
        let mut pauses = (0..10).map(|doubling| Duration::from_millis(5 << doubling));
        while self.host_path().is_symlink() || self.host_path().try_exists()? {
            match (tree::remove(&open_dir(&self.shared.root)?, self.name.as_ref()), pauses.next()) {
                (Ok(()), _) => return self.sync_root(),
                (Err(_), Some(pause)) => std::thread::sleep(pause),
                (Err(error), None) => return Err(error),
            }
        }
        Ok(())
    }

    pub fn limit(&self) -> u64 {
        self.shared.limit
    }

    /// Lets a jail's user change all in the folder. Gives its size.
    pub(super) fn chown_for_jail(&self) -> io::Result<u64> {
        if !rustix::process::geteuid().is_root() {
            return self.size();
        }
        let top = self.open()?;
        std::os::unix::fs::fchown(&top, Some(tree::JAIL_ID), Some(tree::JAIL_ID))?;
        tree::measure(&top, self.count_limit(), tree::give_to_jail)
    }

    /// Undoes any `chmod` that would keep the server from its own files. Gives the folder's size.
    pub(super) fn restore_permissions(&self) -> io::Result<u64> {
        std::fs::set_permissions(self.host_path(), std::fs::Permissions::from_mode(0o700))?;
        tree::measure(&self.open()?, self.count_limit(), |dir, name, metadata| _ = tree::unlock(dir, name, metadata))
    }

    pub(super) fn size(&self) -> io::Result<u64> {
        tree::measure(&self.open()?, self.count_limit(), |_, _, _| ())
    }

    pub(super) fn forget_size(&self) {
        self.shared.used.remove(&self.name);
    }

    /// How far a count goes before it gives up.
    fn count_limit(&self) -> u64 {
        self.shared.limit.saturating_mul(4)
    }

    pub(super) fn sync_root(&self) -> io::Result<()> {
        sync(&open_dir(&self.shared.root)?)
    }

    pub(super) fn host_path(&self) -> PathBuf {
        self.shared.root.join(&self.name)
    }

    fn used(&self) -> Arc<Mutex<Option<u64>>> {
        let Ok(used) =
            self.shared.used.get_or_insert_with(&self.name, || Ok::<_, std::convert::Infallible>(<_>::default()));
        used
    }

    fn open(&self) -> io::Result<Dir> {
        let path = self.host_path();
        open_dir(&path).or_else(|error| match error.kind() {
            // A shell has taken the owner's rights away.
            ErrorKind::PermissionDenied => {
                std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o700)).and_then(|()| open_dir(&path))
            }
            _ => Err(error),
        })
    }

    /// The folder, and whether this call made it. If so, the root has yet to be synced.
    pub(super) fn make(&self) -> io::Result<(Dir, bool)> {
        let path = self.host_path();
        let fresh = match DirBuilder::new().mode(0o700).create(&path) {
            Ok(()) => true,
            Err(error) if error.kind() == ErrorKind::AlreadyExists => false,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                DirBuilder::new().mode(0o700).recursive(true).create(&path)?;
                sync(&open_dir(&self.shared.root.join(".."))?)?;
                true
            }
            Err(error) => return Err(error),
        };
        Ok((self.open()?, fresh))
    }
}

/// Opened for reading: cap-std's own handles are `O_PATH`, which cannot be synced.
fn open_dir(path: &Path) -> io::Result<Dir> {
    File::options().read(true).custom_flags(OFlags::DIRECTORY.bits() as i32).open(path).map(Dir::from_std_file)
}

fn sync(dir: &Dir) -> io::Result<()> {
    Ok(rustix::fs::fsync(dir)?)
}

/// Opens the folder `parents`, making what is missing. Also gives the folders that gained an entry.
fn make_parents(top: Dir, parents: &str) -> io::Result<(Dir, Vec<Dir>)> {
    let mut options = OpenOptions::new();
    options.read(true).custom_flags(OFlags::DIRECTORY.bits() as i32);
    let (mut current, mut grown, mut so_far) = (None::<Dir>, Vec::new(), PathBuf::new());
    for name in parents.split_terminator('/') {
        let parent = current.as_ref().unwrap_or(&top);
        match parent.create_dir(name) {
            Ok(()) => grown.push(parent.try_clone()?),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error),
        }
        // From the top, so that a link to another part of the folder is followed.
        so_far.push(name);
        current = Some(Dir::from_std_file(top.open_with(&so_far, &options)?.into_std()));
    }
    Ok((current.unwrap_or(top), grown))
}

fn replace(dir: &Dir, name: &str, bytes: &[u8], mode: u32) -> io::Result<()> {
    let partial = format!("{PARTIAL}{:016x}", rand::random::<u64>());
    let mut file = dir.open_with(&partial, OpenOptions::new().write(true).create_new(true).mode(mode))?;
    let placed = file.write_all(bytes).and_then(|()| file.sync_data()).and_then(|()| dir.rename(&partial, dir, name));
    if placed.is_err() {
        _ = dir.remove_file(&partial);
    }
    placed.and_then(|()| sync(dir))
}

/// Tells faults of the path from faults of the disk.
fn explain(error: io::Error, path: &str) -> FileError {
    let fault = match (error.kind(), Errno::from_io_error(&error)) {
        (ErrorKind::NotFound, _) => return FileError::NotFound(path.into()),
        (ErrorKind::IsADirectory, _) => "is a folder, not a file",
        (ErrorKind::NotADirectory, _) => "goes through a file as if it were a folder",
        // cap-std's own refusal carries no error number.
        (ErrorKind::PermissionDenied, None) => "follows a link that is absolute or leads out of the workspace",
        (ErrorKind::PermissionDenied, Some(_)) => "is closed by its permissions; change them with chmod",
        (_, Some(Errno::LOOP)) => "follows a loop of links",
        (_, Some(Errno::NXIO)) => "is a pipe or socket, not a regular file",
        _ => return FileError::Io(error),
    };
    bad_path(path, fault)
}
