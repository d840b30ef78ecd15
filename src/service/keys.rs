//! API keys: making them, and finding out who holds one.

use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

use super::{Error, Result, Service};
use crate::session::random_token;
use crate::store::{KeyGrants, Store};

const HINT_CHARS: usize = 11;

/// Stands in for a key or token wherever one is kept or compared. They are random, so a fast hash is enough.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hash(pub [u8; 32]);

impl Hash {
    pub fn of(secret: &str) -> Self {
        Self(Sha256::digest(secret.trim()).into())
    }
}

#[derive(Clone, Debug, Default)]
pub struct Caller {
    /// `None` for the key in the environment.
    pub key_id: Option<i64>,
    pub grants: KeyGrants,
}

/// Returns the key's id and the key itself, which can never be had again.
pub async fn create(store: &Store, name: String, grants: KeyGrants) -> Result<(i64, SecretString)> {
    let key = SecretString::from(format!("errand_{}", random_token()));
    let (hash, hint) = (Hash::of(key.expose_secret()), key.expose_secret()[..HINT_CHARS].to_owned());
    Ok((store.write(move |tx| tx.add_key(&name, &hash.0, &hint, &grants)).await?, key))
}

impl Service {
    /// What the caller's decisions are signed with.
    pub async fn key_name(&self, caller: &Caller) -> Result<String> {
        let Some(id) = caller.key_id else { return Ok(super::access::OPERATOR.into()) };
        self.read(move |db| db.live_key(id)).await?.map(|key| key.name).ok_or(Error::Unauthorized)
    }

    /// Asks the database each time, so a revoked key stops working at once.
    pub async fn authenticate(&self, key: Hash) -> Result<Caller> {
        if self.settings.environment_key == Some(key) {
            return Ok(Caller::default());
        }
        let found = self.read(move |db| db.live_key_by_hash(&key.0)).await?;
        found.map(|key| Caller { key_id: Some(key.id), grants: key.grants }).ok_or(Error::Unauthorized)
    }
}
