//! `errand vacuum`.

use anyhow::{Context, anyhow};
use indicatif::DecimalBytes;

use super::data::{DATABASE, DataDir};
use crate::store;

pub fn run(data: DataDir) -> anyhow::Result<()> {
    let database = data.existing()?.join(DATABASE);
    let _lock = data.lock()?;
    let rewritten = store::vacuum(&database).map_err(|error| match error {
        store::Error::Unwritable(_) => anyhow!(
            "{error}. Stop any program that has it open, such as Litestream, and leave room for one copy beside it \
             and one in SQLITE_TMPDIR (by default /var/tmp)"
        ),
        error => error.into(),
    });
    rewritten.with_context(|| format!("cannot rewrite {}", database.display()))?;
    eprintln!("Rewrote {}. It is now {}.", database.display(), DecimalBytes(database.metadata()?.len()));
    Ok(())
}
