//! `errand backup` and `errand restore`. The archive is a gzipped tar of a data directory.

mod pack;
mod unpack;

use std::fs::{self, File, Permissions};
use std::io::{BufReader, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::Args;
use flate2::bufread::GzDecoder;
use tempfile::TempDir;
use tokio::signal::unix::{SignalKind, signal};

use super::data::{DATABASE, DataDir, LOCK};
use crate::session::SessionId;
use crate::store::Store;

/// The gzip comment that marks an archive as ours.
const MARK: &[u8] = b"Errand backup";
/// Lists the sessions that were deleted while their files were being copied.
const DELETED: &str = "deleted-sessions";
const SCRATCH: &str = ".errand-partial-";

#[derive(Args)]
pub struct BackupArgs {
    /// The archive, such as errand.tar.gz
    file: PathBuf,
    #[command(flatten)]
    data: DataDir,
}

pub async fn backup(BackupArgs { file, data }: BackupArgs) -> anyhow::Result<()> {
    let source = data.existing()?;
    let file = std::path::absolute(file)?;
    let cannot_write = || format!("cannot write {}", file.display());
    let folder = file.parent().with_context(cannot_write)?.canonicalize().with_context(cannot_write)?;
    // The top of the data directory is allowed: in a container it may be the only place to write.
    if let Ok(within) = folder.strip_prefix(source.canonicalize()?) {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let is_free = within.as_os_str().is_empty() && !name.starts_with(DATABASE) && name != LOCK;
        ensure!(is_free, "{} is among the server's own files; name another", file.display());
    }
    match file.symlink_metadata() {
        Ok(old) if old.is_file() && (old.len() == 0 || open_archive(&file).is_ok()) => {}
        Ok(_) => bail!("{} exists and is not an Errand backup; name a new file", file.display()),
        Err(_) => {}
    }

    let scratch = scratch_in(&folder).with_context(cannot_write)?;
    let (snapshot, partial) = (scratch.path().join(DATABASE), scratch.path().join("archive"));
    let archive = partial.clone();
    let sessions = unless_stopped(move || pack::write(&source, &snapshot, &archive)).await;
    let sessions = sessions.context("no backup was made")?;
    fs::rename(partial, &file).and_then(|()| File::open(folder)?.sync_all()).with_context(cannot_write)?;
    eprintln!("Saved {sessions} sessions in {}. It holds secrets: keep it private.", file.display());
    Ok(())
}

pub async fn restore(BackupArgs { file, data }: BackupArgs) -> anyhow::Result<()> {
    let (archive, target) = (open_archive(&file)?, data.path()?);
    leftovers(&target)?;
    let _lock = data.lock()?;
    leftovers(&target)?.iter().try_for_each(fs::remove_dir_all)?;

    // Inside the target, which may be a volume of its own.
    let scratch = scratch_in(&target)?;
    let stage = scratch.path().to_owned();
    let unpacked = async {
        unless_stopped(move || unpack::read(archive, &stage)).await?;
        prepare_database(scratch.path()).await
    };
    unpacked.await.with_context(|| format!("nothing was restored from {}", file.display()))?;

    // The database goes last, once all else is durable: without it, nothing reads as restored.
    let mut folders = names_in(scratch.path())?;
    folders.retain(|name| scratch.path().join(name).is_dir());
    for names in [folders, vec![DATABASE.into()]] {
        names.iter().try_for_each(|name| fs::rename(scratch.path().join(name), target.join(name)))?;
        #[cfg(target_os = "linux")]
        rustix::fs::syncfs(File::open(&target)?)?;
        #[cfg(not(target_os = "linux"))]
        rustix::fs::sync();
    }
    eprintln!("Restored into {}. Open runs resume when the server starts.", target.display());
    Ok(())
}

/// Checks the unpacked database, and erases the sessions whose files may be incomplete.
async fn prepare_database(stage: &Path) -> anyhow::Result<()> {
    let deleted = fs::read_to_string(stage.join(DELETED)).context("the archive is incomplete")?;
    fs::remove_file(stage.join(DELETED))?;
    ensure!(stage.join(DATABASE).is_file(), "the archive is incomplete");
    let store = Store::open(&stage.join(DATABASE))?;
    let erase = crate::turn::Turns::new(store, Default::default()).write(move |tx| {
        for id in deleted.lines() {
            if let Some(session) = tx.find_session(&SessionId(id.into()))?.filter(|session| session.parent.is_none()) {
                tx.delete_session(&session)?;
            }
        }
        // The file moves without its log.
        tx.scrub_log();
        Ok(())
    });
    Ok(erase.await?)
}

/// What an interrupted restore left in `target`. Fails if anything else is there.
fn leftovers(target: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let mut names = match names_in(target) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        names => names.with_context(|| format!("cannot read {}", target.display()))?,
    };
    names.retain(|name| name != LOCK && name != "lost+found");
    ensure!(
        names.iter().all(|name| name.to_string_lossy().starts_with(SCRATCH)),
        "{} is not empty; restore into an empty or missing directory with --data DIR",
        target.display()
    );
    Ok(names.iter().map(|name| target.join(name)).collect())
}

fn names_in(folder: &Path) -> std::io::Result<Vec<std::ffi::OsString>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect()
}

fn open_archive(path: &Path) -> anyhow::Result<GzDecoder<BufReader<File>>> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let archive = GzDecoder::new(BufReader::new(file));
    let is_ours = archive.header().is_some_and(|header| header.comment() == Some(MARK));
    ensure!(is_ours, "{} is not an archive made by `errand backup`", path.display());
    Ok(archive)
}

fn scratch_in(folder: &Path) -> std::io::Result<TempDir> {
    tempfile::Builder::new().prefix(SCRATCH).permissions(Permissions::from_mode(0o700)).tempdir_in(folder)
}

/// Returns at a signal to stop, so that the caller's scratch folder is still removed.
async fn unless_stopped<T: Send + 'static>(
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::select! {
        done = tokio::task::spawn_blocking(work) => done?,
        _ = terminate.recv() => bail!("it was stopped"),
        _ = interrupt.recv() => bail!("it was interrupted"),
    }
}
