//! Making, opening and revoking guest links.

use std::time::Duration;

use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::access::{MAX_NAME_CHARS, check_name};
use super::sessions::refuse_child;
use super::{Error, Result, Service};
use crate::session::{SessionId, Timestamp, random_token};
use crate::store::{Holder, Link, LinkRole, Session};

const DAY: u64 = 24 * 3600;
const DEFAULT_SECONDS: u64 = 7 * DAY;
const MAX_SECONDS: u64 = 366 * DAY;
const MAX_LINKS: usize = 1000;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewLink {
    /// `watch` unless given.
    pub role: Option<LinkRole>,
    /// What the guest's turns are signed with.
    #[schemars(length(max = MAX_NAME_CHARS))]
    pub name: Option<String>,
    /// A week unless given, and at most a year.
    #[schemars(range(min = 1, max = MAX_SECONDS))]
    pub expires_in_seconds: Option<f64>,
}

impl Service {
    /// Returns the link and its path, which can never be had again.
    pub async fn make_link(&self, session: &Session, maker: Holder, new: NewLink) -> Result<(Link, SecretString)> {
        refuse_child(session)?;
        let seconds = new.expires_in_seconds.unwrap_or(DEFAULT_SECONDS as f64);
        if !(1.0..=MAX_SECONDS as f64).contains(&seconds) {
            return Err(Error::invalid("expiresInSeconds", format!("must be from 1 to {MAX_SECONDS}, a year")));
        }
        let now = Timestamp::now();
        let link = Link {
            id: format!("link-{}", hex::encode(rand::random::<[u8; 6]>())),
            role: new.role.unwrap_or_default(),
            name: new.name.filter(|name| !name.trim().is_empty()).as_deref().map(check_name).transpose()?,
            created_at: now,
            expires_at: now + Duration::from_secs_f64(seconds),
            session: session.key,
            maker,
        };
        let token = SecretString::from(random_token());
        let hashes = self.token_hashes(&token);
        let added = self.store.write(move |tx| match tx.links(link.session)?.len() {
            MAX_LINKS.. => {
                Ok(Err(Error::RateLimited(format!("the session has {MAX_LINKS} links, which is the limit"))))
            }
            _ => tx.add_link(&link, &hashes).map(|()| Ok(link)),
        });
        Ok((added.await??, format!("/guest/{}", token.expose_secret()).into()))
    }

    pub async fn links(&self, id: SessionId) -> Result<Vec<Link>> {
        self.read_session(id, |db, session| db.links(session.key)).await
    }

    /// The link that `token` stands for while it is in force, and its session.
    pub async fn open_link(&self, token: &SecretString) -> Result<Option<(Link, SessionId)>> {
        let hashes = self.token_hashes(token);
        self.read(move |db| {
            db.live_link(&hashes)?.map(|link| db.session(link.session).map(|session| (link, session.id))).transpose()
        })
        .await
    }

    /// Ends one link, or with no `id` all of the session's, and says how many there were.
    pub async fn revoke_links(&self, session: &Session, id: Option<String>) -> Result<usize> {
        let (key, is_one) = (session.key, id.is_some());
        match self.store.write(move |tx| tx.revoke_links(key, id.as_deref())).await? {
            0 if is_one => Err(Error::NotFound("link")),
            count => Ok(count),
        }
    }
}
