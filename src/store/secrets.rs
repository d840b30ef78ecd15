//! The one place where a profile's secrets become plain text: on their way to and from their column.

use rusqlite::types::FromSql;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use url::Url;

use super::columns::{Json, json};
use super::{Error, Result, Store, Tx, sealing};
use crate::session::{Profile, hide_secrets};

type Pairs<S> = Vec<(String, S)>;

/// Lists follow the order of the profile's own.
#[derive(Serialize, Deserialize)]
pub struct Secrets<S> {
    callback: Option<S>,
    mcp: Vec<Pairs<S>>,
    sites: Vec<Site<S>>,
    #[serde(default = "Vec::new")]
    forms: Vec<S>,
}

#[derive(Serialize, Deserialize)]
struct Site<S> {
    basic: Option<(String, S)>,
    headers: Pairs<S>,
    cookies: Pairs<S>,
}

pub fn expose(profile: &Profile) -> Secrets<&str> {
    fn pair((name, value): &(String, SecretString)) -> (String, &str) {
        (name.clone(), value.expose_secret())
    }
    let sites = profile.site_auth.iter().map(|site| Site {
        basic: site.basic.as_ref().map(pair),
        headers: site.headers.iter().map(pair).collect(),
        cookies: site.cookies.iter().map(pair).collect(),
    });
    Secrets {
        callback: profile.callback.as_ref().and_then(|callback| callback.secret.as_ref()).map(|s| s.expose_secret()),
        mcp: profile.mcp_servers.values().map(|server| server.headers.iter().map(pair).collect()).collect(),
        sites: sites.collect(),
        forms: profile.secrets.values().map(|secret| secret.value.expose_secret()).collect(),
    }
}

/// In a `secrets` column: there are none, so there is nothing to encrypt.
const NONE: &str = "none";
/// In a `secrets` column: it was copied from a row that could not be decrypted.
const LOST: &str = "sealed:";
const ROWS_PER_COMMIT: u32 = 500;

/// What is encrypted. An address may hold a token, so the profile's column then has only its harmless part.
#[derive(Serialize, Deserialize)]
struct Sealed<S> {
    #[serde(flatten)]
    secrets: Secrets<S>,
    #[serde(default)]
    addresses: Vec<Url>,
}

fn addresses(profile: &mut Profile) -> impl Iterator<Item = &mut Url> {
    let servers = profile.mcp_servers.values_mut().map(|server| &mut server.url);
    servers.chain(profile.callback.as_mut().map(|callback| &mut callback.url))
}

fn text(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::failed)
}

/// What goes in a table's `profile` and `secrets` columns.
pub fn columns(profile: &Profile) -> Result<(String, String)> {
    if profile.is_locked || profile.callback.as_ref().is_some_and(|callback| callback.is_locked) {
        return Ok((text(profile)?, LOST.into()));
    } else if !sealing::has_key() {
        return Ok((text(profile)?, text(&expose(profile))?));
    }
    let mut public: Profile = serde_json::from_str(&text(profile)?).map_err(Error::failed)?;
    let sealed = |secrets: &Profile, public: &Profile| {
        let addresses = addresses(&mut public.clone()).map(|url| url.clone()).collect();
        text(&Sealed { secrets: expose(secrets), addresses })
    };
    let whole = sealed(profile, &public)?;
    addresses(&mut public).for_each(hide_secrets);
    Ok((text(&public)?, if whole == sealed(&public, &public)? { NONE.into() } else { sealing::seal(whole)? }))
}

/// The profile in the column `at`, with the secrets in the next.
pub fn read(row: &rusqlite::Row, at: usize) -> rusqlite::Result<Profile> {
    let mut profile: Profile = json(row, at)?;
    match sealing::unseal(row.get(at + 1)?) {
        Some(text) if text == NONE => {}
        Some(text) => {
            let Json(Sealed { secrets, addresses: whole }) = Json::column_result(text.as_str().into())?;
            addresses(&mut profile).zip(whole).for_each(|(url, whole)| *url = whole);
            restore(&mut profile, secrets);
        }
        None => {
            profile.is_locked = true;
            profile.callback.iter_mut().for_each(|callback| callback.is_locked = true);
        }
    }
    // Database version 4 kept them in the address.
    profile.move_target_credentials();
    Ok(profile)
}

impl Store {
    /// Encrypts what was stored while there was no key.
    pub async fn seal_secrets(&self) -> Result<()> {
        if !sealing::has_key() {
            return Ok(());
        }
        for table in ["profiles", "task_versions", "batches"] {
            let mut after = Some(0);
            while let Some(from) = after {
                after = self.write(move |tx| tx.seal_profiles(table, from)).await?;
            }
        }
        self.write(|tx| tx.seal_jarvis_tokens()).await
    }
}

impl Tx<'_> {
    /// Returns the last row that it looked at, if any.
    fn seal_profiles(&mut self, table: &str, after: i64) -> Result<Option<i64>> {
        let sql = format!(
            "SELECT rowid, profile, secrets FROM {table} WHERE rowid > ? AND secrets LIKE '{{%' ORDER BY rowid LIMIT ?"
        );
        let rows = self.all(&sql, (after, ROWS_PER_COMMIT), |row| Ok((row.get::<_, i64>(0)?, read(row, 1).ok())))?;
        for (row, profile) in rows.iter().filter_map(|(row, profile)| Some((row, profile.as_ref()?))) {
            let (profile, secrets) = columns(profile)?;
            self.execute(
                &format!("UPDATE {table} SET profile = ?, secrets = ? WHERE rowid = ?"),
                (profile, secrets, row),
            )?;
            self.scrub_log();
        }
        Ok(rows.last().map(|(row, _)| *row))
    }

    fn seal_jarvis_tokens(&mut self) -> Result<()> {
        let sql = "SELECT id, jarvis_token FROM keys WHERE jarvis_token NOT LIKE 'sealed:%'";
        for (id, token) in self.all(sql, [], |row| Ok((row.get::<_, i64>(0)?, row.get(1)?)))? {
            self.execute("UPDATE keys SET jarvis_token = ? WHERE id = ?", (sealing::seal(token)?, id))?;
            self.scrub_log();
        }
        Ok(())
    }
}

fn restore(profile: &mut Profile, secrets: Secrets<SecretString>) {
    if let Some(callback) = &mut profile.callback {
        callback.secret = secrets.callback;
    }
    for (server, headers) in profile.mcp_servers.values_mut().zip(secrets.mcp) {
        server.headers = headers;
    }
    for (secret, value) in profile.secrets.values_mut().zip(secrets.forms) {
        secret.value = value;
    }
    for (site, Site { basic, headers, cookies }) in profile.site_auth.iter_mut().zip(secrets.sites) {
        (site.basic, site.headers, site.cookies) = (basic, headers, cookies);
    }
}
