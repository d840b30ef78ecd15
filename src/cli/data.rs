//! The data directory: one database, the sessions' files, and the lock that keeps a second server out.

use std::fs::{self, File, Permissions, TryLockError};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::PathBuf;

use anyhow::{Context, bail};
use clap::Args;

use crate::store::Store;

pub const DATABASE: &str = "errand.db";
pub const LOCK: &str = "errand.lock";
const OWNER_ONLY: u32 = 0o700;

#[derive(Args)]
pub struct DataDir {
    /// The data directory [default: "errand" in the platform's usual place]
    #[arg(long = "data", env = "ERRAND_DATA", value_name = "DIR", global = true)]
    path: Option<PathBuf>,
}

impl DataDir {
    pub fn path(&self) -> anyhow::Result<PathBuf> {
        let path = self.path.clone().or_else(|| Some(dirs::data_dir()?.join("errand")));
        Ok(std::path::absolute(path.context("there is no home directory to keep data in; pass --data DIR")?)?)
    }

    /// Makes the directory if need be, and keeps it private.
    fn prepare(&self) -> anyhow::Result<PathBuf> {
        let path = self.path()?;
        let made = fs::DirBuilder::new().recursive(true).mode(OWNER_ONLY).create(&path);
        made.and_then(|()| fs::set_permissions(&path, Permissions::from_mode(OWNER_ONLY))).with_context(|| {
            format!("cannot use {} as the data directory; choose another with --data", path.display())
        })?;
        Ok(path)
    }

    /// Holds the directory for this process until the file is dropped.
    pub fn lock(&self) -> anyhow::Result<File> {
        let path = self.prepare()?;
        let file = File::create(path.join(LOCK)).with_context(|| format!("cannot write in {}", path.display()))?;
        match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => {
                bail!("another Errand server holds the lock on {}; stop it, or choose another --data", path.display())
            }
            Err(TryLockError::Error(error)) => Err(error).context("cannot lock the data directory"),
        }
    }

    /// Works beside a running server.
    pub fn open(&self) -> anyhow::Result<Store> {
        super::settings::variable("ERRAND_SECRET_KEY").as_deref().into_iter().for_each(crate::store::set_secret_key);
        let database = self.prepare()?.join(DATABASE);
        Store::open(&database).with_context(|| format!("cannot open {}", database.display()))
    }

    /// For commands that would only mislead by starting on an empty database.
    pub fn open_existing(&self) -> anyhow::Result<Store> {
        self.existing().and_then(|_| self.open())
    }

    /// The directory, if it holds a database.
    pub fn existing(&self) -> anyhow::Result<PathBuf> {
        let path = self.path()?;
        if !path.join(DATABASE).try_exists().with_context(|| format!("cannot read {}", path.display()))? {
            bail!("there is no Errand data in {}; pass the server's --data DIR", path.display());
        }
        Ok(path)
    }
}
