//! Who may open the page: sign-ins by key or one-time link, and guests.

use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

use super::keys::Hash;
use super::{Caller, Error, Result, Sender, Service};
use crate::session::{Origin, SessionId, Timestamp, random_token};
use crate::store::{self, Db, Holder, Link, LinkRole, Person, Session, Store, TokenHashes};

pub const SIGN_IN_LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);
pub(super) const MAX_NAME_CHARS: usize = 80;
/// What someone who signed in with the key in the environment is called.
pub(super) const OPERATOR: &str = "operator";
const GUEST: &str = "guest";
const GUEST_MARK: &str = " (guest)";

/// A signed-in member of the team. They see every session.
#[derive(Clone, Debug)]
pub struct Member {
    pub name: String,
    pub holder: Holder,
    pub caller: Caller,
}

#[derive(Clone, Debug)]
pub enum Viewer {
    Member(Member),
    Guest(Link),
}

/// The tokens that a browser holds.
#[derive(Clone, Default)]
pub struct Credentials {
    pub sign_in: Option<SecretString>,
    pub links: Vec<SecretString>,
}

impl Viewer {
    /// The `userId` of the viewer's messages. A link can have any name, so a guest's always says that it is one.
    pub fn signature(&self) -> String {
        match self {
            Self::Member(member) => member.name.clone(),
            Self::Guest(link) => link.name.as_ref().map_or(GUEST.into(), |name| format!("{name}{GUEST_MARK}")),
        }
    }

    pub fn sees_files(&self) -> bool {
        !matches!(self, Self::Guest(Link { files: false, .. }))
    }

    pub fn is_member(&self) -> bool {
        matches!(self, Self::Member(_))
    }

    pub fn member(&self) -> Result<&Member> {
        match self {
            Self::Member(member) => Ok(member),
            Self::Guest(_) => Err(Error::Forbidden("a guest cannot do that".into())),
        }
    }

    /// What the viewer's messages are sent as, if they may send any.
    pub fn sender(&self) -> Result<Sender> {
        match self {
            Self::Member(member) => Ok(Sender::new(member.caller.clone(), Origin::Person)),
            Self::Guest(Link { role: LinkRole::Join, id, .. }) => {
                Ok(Sender { link: Some(id.clone()), ..Sender::new(Caller::default(), Origin::Person) })
            }
            Self::Guest(_) => Err(Error::Forbidden("your link lets you watch this session, not join it".into())),
        }
    }
}

/// The name in a [`Viewer::signature`], if that is a guest's.
pub fn guest_name(signature: &str) -> Option<&str> {
    signature.strip_suffix(GUEST_MARK).or((signature == GUEST).then_some(GUEST))
}

pub(super) fn check_name(name: &str) -> Result<String> {
    match name.trim() {
        name if (1..=MAX_NAME_CHARS).contains(&name.chars().count()) && !name.contains(char::is_control) => {
            Ok(name.into())
        }
        _ => Err(Error::invalid("name", format!("must be one line of 1 to {MAX_NAME_CHARS} characters"))),
    }
}

/// Makes a one-time link and returns its path, which can never be had again.
pub async fn invite(store: &Store, name: &str, lifetime: Duration) -> Result<SecretString> {
    let (name, token) = (check_name(name)?, random_token());
    let hash = Hash::of(&token);
    store.write(move |tx| tx.invite(&name, &hash.0, Timestamp::now() + lifetime)).await?;
    Ok(format!("/invite/{token}").into())
}

fn member(db: &Db, token: Option<TokenHashes>) -> store::Result<Option<Member>> {
    let Some(holder) = token.map(|token| db.sign_in_holder(&token)).transpose()?.flatten() else { return Ok(None) };
    let found = match (holder.person_id, holder.key_id) {
        (Some(id), _) => db.live_person(id)?.map(|person| (person.name, Caller::default())),
        (_, Some(id)) => db.live_key(id)?.map(|key| (key.name, Caller { key_id: Some(id), grants: key.grants })),
        (None, None) => Some((OPERATOR.into(), Caller::default())),
    };
    Ok(found.map(|(name, caller)| Member { name, holder, caller }))
}

impl Service {
    pub(super) fn token_hashes(&self, token: &SecretString) -> TokenHashes {
        let plain = Hash::of(token.expose_secret()).0;
        let sealed = self.settings.environment_key.map(|key| Sha256::digest([plain, key.0].concat()).into());
        TokenHashes { plain, sealed }
    }

    /// Returns the token for the browser to keep.
    pub async fn sign_in(&self, key: Hash) -> Result<SecretString> {
        let caller = self.authenticate(key).await?;
        if caller.grants.api_only {
            return Err(Error::Forbidden("that key is for the API only, and cannot sign in".into()));
        }
        let token = SecretString::from(random_token());
        let (hashes, holder) = (self.token_hashes(&token), Holder { person_id: None, key_id: caller.key_id });
        self.store.write(move |tx| tx.add_sign_in(&hashes, holder, Timestamp::now() + SIGN_IN_LIFETIME)).await?;
        Ok(token)
    }

    /// Looks at a one-time link without using it up.
    pub async fn invited(&self, invitation: Hash) -> Result<Option<Person>> {
        self.read(move |db| db.invited(&invitation.0)).await
    }

    /// Uses up a one-time link, and returns the token for the browser to keep. A repeat with the same secret `attempt`
    /// gets the same token, since the browser may have dropped the first answer.
    pub async fn accept_invitation(&self, invitation: Hash, attempt: Option<String>) -> Result<Option<SecretString>> {
        let attempt = attempt.unwrap_or_else(random_token);
        let token = SecretString::from(hex::encode(Sha256::digest([&invitation.0, attempt.as_bytes()].concat())));
        let hashes = self.token_hashes(&token);
        let accepted = self.store.write(move |tx| {
            if tx.sign_in_holder(&hashes)?.is_some() {
                return Ok(Some(()));
            }
            let holder = tx.spend_invitation(&invitation.0)?;
            holder.map(|holder| tx.add_sign_in(&hashes, holder, Timestamp::now() + SIGN_IN_LIFETIME)).transpose()
        });
        Ok(accepted.await?.map(|()| token))
    }

    pub async fn sign_out(&self, token: &SecretString) -> Result<()> {
        let hashes = self.token_hashes(token);
        Ok(self.store.write(move |tx| tx.end_sign_in(&hashes)).await?)
    }

    pub async fn member(&self, credentials: &Credentials) -> Result<Member> {
        let token = credentials.sign_in.as_ref().map(|token| self.token_hashes(token));
        self.store.read(move |db| member(db, token)).await?.ok_or(Error::Unauthorized)
    }

    /// A session and who is looking at it. Only a member learns whether the session exists.
    pub async fn view(&self, credentials: &Credentials, id: SessionId) -> Result<(Viewer, Session)> {
        let token = credentials.sign_in.as_ref().map(|token| self.token_hashes(token));
        let links: Vec<_> = credentials.links.iter().map(|token| self.token_hashes(token)).collect();
        let found = self.store.read(move |db| {
            let session = db.find_session(&id)?;
            if let Some(member) = member(db, token)? {
                return Ok(session.map(|session| (Viewer::Member(member), session)).ok_or(Error::NotFound("session")));
            }
            let links = links.iter().map(|token| db.live_link(token)).collect::<store::Result<Vec<_>>>()?;
            let root = session.as_ref().map(|session| session.root);
            let link = links.into_iter().flatten().find(|link| Some(link.session) == root);
            Ok(link.map(Viewer::Guest).zip(session).ok_or(Error::Unauthorized))
        });
        found.await?
    }
}
