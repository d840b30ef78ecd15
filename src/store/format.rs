//! Which files this version may open. The check only reads, so a refused file stays as it was.

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode};

use super::{Error, MIGRATIONS, Result};

/// Set by the first migration.
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"Errd");

/// Passes an empty database, and one of this or an earlier version.
pub(super) fn check(connection: &Connection) -> Result<()> {
    // Closing would otherwise move a refused file's write-ahead log into it.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
               FROM pragma_application_id, pragma_user_version";
    match connection.query_row(sql, [], |row| <(i32, i32, i64)>::try_from(row)) {
        Ok((APPLICATION_ID, version, _)) if version as usize > MIGRATIONS.len() => return Err(Error::TooNew),
        Ok((APPLICATION_ID, ..) | (0, 0, 0)) => {}
        Err(error) if error.sqlite_error_code() != Some(ErrorCode::NotADatabase) => return Err(error.into()),
        Ok(_) | Err(_) => return Err(Error::Foreign),
    }
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    Ok(())
}
