//! Making, opening and revoking guest links.

use std::time::Duration;

use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use super::access::{MAX_NAME_CHARS, check_name};
use super::intake::Checker;
use super::sessions::refuse_child;
use super::{Error, Result, Service};
use crate::session::{SessionId, Timestamp, random_token};
use crate::store::{self, Db, Holder, Link, LinkAllowance, LinkRole, LinkUsage, Session, SessionKey};

const DAY: u64 = 24 * 3600;
const DEFAULT_SECONDS: u64 = 7 * DAY;
const MAX_SECONDS: u64 = 366 * DAY;
const MAX_LINKS: usize = 1000;
pub const DEFAULT_ALLOWANCE: LinkAllowance = LinkAllowance { max_turns: 20, max_cost_usd: 2.0 };

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewLink {
    /// `watch` unless given.
    pub role: Option<LinkRole>,
    /// What the guest's turns are signed with.
    #[schemars(length(max = MAX_NAME_CHARS))]
    pub name: Option<String>,
    /// Lets the guest list and download the workspace. False unless given.
    pub files: Option<bool>,
    /// A week unless given, and at most a year.
    #[schemars(range(min = 1, max = MAX_SECONDS))]
    pub expires_in_seconds: Option<f64>,
    /// How many turns its guests may start in all. 20 unless given.
    #[schemars(range(min = 0))]
    pub max_turns: Option<i64>,
    /// What those may cost in all. 2 unless given.
    #[schemars(range(min = 0))]
    pub max_cost_usd: Option<f64>,
    /// From a caller who may repeat the request, and wants the same link each time.
    #[serde(skip)]
    pub token: Option<SecretString>,
}

/// What is left out stays as it is.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AllowanceInput {
    #[schemars(range(min = 0))]
    pub max_turns: Option<i64>,
    #[schemars(range(min = 0))]
    pub max_cost_usd: Option<f64>,
}

impl AllowanceInput {
    fn over(self, base: LinkAllowance) -> Result<LinkAllowance> {
        let mut check = Checker::default();
        let turns = self.max_turns.unwrap_or(base.max_turns.into());
        let max_cost_usd = self.max_cost_usd.unwrap_or(base.max_cost_usd);
        check.require(turns >= 0, "maxTurns", "must be an integer ≥ 0");
        check.require((0.0..=f64::MAX).contains(&max_cost_usd), "maxCostUsd", "must be a number ≥ 0");
        check.finish(LinkAllowance { max_turns: turns.try_into().unwrap_or(u32::MAX), max_cost_usd })
    }
}

#[derive(Serialize, JsonSchema)]
pub struct LinkStatus {
    #[serde(flatten)]
    pub link: Link,
    /// Of its allowance.
    pub used: LinkUsage,
}

impl LinkStatus {
    /// Of the links in force, oldest first.
    pub fn all(db: &Db, session: SessionKey) -> store::Result<Vec<Self>> {
        let links = db.links(session)?;
        let mut usage = if links.is_empty() { Default::default() } else { db.link_usage(session, u32::MAX)? };
        Ok(links.into_iter().map(|link| Self { used: usage.remove(&link.id).unwrap_or_default(), link }).collect())
    }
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
            files: new.files.unwrap_or_default(),
            allowance: AllowanceInput { max_turns: new.max_turns, max_cost_usd: new.max_cost_usd }
                .over(DEFAULT_ALLOWANCE)?,
            created_at: now,
            expires_at: now + Duration::from_secs_f64(seconds),
            session: session.key,
            maker,
        };
        let token = new.token.unwrap_or_else(|| random_token().into());
        let hashes = self.token_hashes(&token);
        let added = self.store.write(move |tx| match tx.links(link.session)?.len() {
            _ if tx.has_link(&hashes)? => {
                Ok(tx.live_link(&hashes)?.ok_or_else(|| Error::Conflict("that link has expired or was revoked".into())))
            }
            MAX_LINKS.. => {
                Ok(Err(Error::RateLimited(format!("the session has {MAX_LINKS} links, which is the limit"))))
            }
            _ => tx.add_link(&link, &hashes).map(|()| Ok(link)),
        });
        Ok((added.await??, format!("/guest/{}", token.expose_secret()).into()))
    }

    pub async fn links(&self, id: SessionId) -> Result<Vec<LinkStatus>> {
        self.read_session(id, |db, session| LinkStatus::all(db, session.key)).await
    }

    pub async fn change_link(&self, session: &Session, id: String, given: AllowanceInput) -> Result<LinkStatus> {
        let key = session.key;
        let all = self.read(move |db| LinkStatus::all(db, key)).await?;
        let mut status = all.into_iter().find(|status| status.link.id == id).ok_or(Error::NotFound("link"))?;
        let allowance = given.over(status.link.allowance)?;
        self.store.write(move |tx| tx.set_link_allowance(key, &id, allowance)).await?;
        status.link.allowance = allowance;
        Ok(status)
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
