//! A session's variants, with all that is known of each version.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Error, Result, Service};
use crate::session::variant::{
    LastingAddress, Publication, Subject, TestRun, Variant, path_patterns, script_path, snippet,
};
use crate::session::{SessionId, Timestamp};
use crate::store::{self, Db, Session, SessionKey};

#[derive(Serialize, JsonSchema)]
pub struct Variants {
    /// In the order that they were made.
    pub variants: Vec<Named>,
    pub sites: Vec<Published>,
    /// The newest test run that had no variant applied.
    pub tests: Option<TestRun>,
    /// Scripts and landing pages that can be restored.
    pub withdrawn: Vec<Published>,
    /// How many scripts and landing pages would go offline if the session were deleted, its sub-agents' included.
    pub published: u32,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "NamedVariant")]
pub struct Named {
    pub name: String,
    /// Oldest first.
    pub versions: Vec<Version>,
    /// Null until a version is published.
    pub lasting: Option<Lasting>,
}

/// A variant's one address, which serves the publication that was made live last.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "LastingAddress")]
pub struct Lasting {
    /// From the server's root. It needs no key.
    pub url: String,
    /// The tag that embeds it.
    pub snippet: String,
    /// Null while that publication is withdrawn.
    pub live: Option<Release>,
    /// What was live before. Making it live again rolls back.
    pub previous: Option<Release>,
}

#[derive(Serialize, JsonSchema)]
pub struct Release {
    /// The publication's token.
    pub token: String,
    pub version: u32,
}

impl Lasting {
    fn new(address: &LastingAddress, versions: &[Version], origin: &str) -> Self {
        let release = |token: &String| {
            let has_it = |version: &&Version| version.publications.iter().any(|published| published.token == *token);
            Some(Release { token: token.clone(), version: versions.iter().find(has_it)?.variant.version })
        };
        Self {
            url: script_path(&address.token),
            snippet: snippet(origin, &address.token),
            live: release(&address.serves),
            previous: address.previous.as_ref().and_then(release),
        }
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "VariantVersion")]
pub struct Version {
    #[serde(flatten)]
    pub variant: Variant,
    /// Its newest test run.
    pub tests: Option<TestRun>,
    /// Says so if it is unchecked, has problems or fails its tests.
    pub caution: Option<&'static str>,
    /// That of its newest publication.
    pub published_url: Option<String>,
    pub publications: Vec<Published>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Published {
    pub token: String,
    /// From the server's root. It needs no key.
    pub url: String,
    /// The tag that embeds a script.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snippet: Option<String>,
    #[serde(flatten)]
    pub subject: Subject,
    pub created_at: Timestamp,
}

impl Published {
    pub(super) fn new(publication: &Publication, origin: &str) -> Self {
        Self {
            token: publication.token.clone(),
            url: publication.path(),
            snippet: publication.variant_id().map(|_| snippet(origin, &publication.token)),
            subject: publication.subject.clone(),
            created_at: publication.created_at,
        }
    }
}

impl Variants {
    fn read(db: &Db, session: SessionKey, origin: &str) -> store::Result<Self> {
        let (runs, addresses) = (db.test_runs(session)?, db.lasting_addresses(session)?);
        let (withdrawn, publications): (Vec<_>, Vec<_>) =
            db.publications(session)?.into_iter().partition(|publication| publication.is_withdrawn);
        let newest_run = |id: Option<u32>| TestRun::newest(&runs, id).cloned();
        let published = |id: Option<u32>| -> Vec<_> {
            let own = publications.iter().filter(|publication| publication.variant_id() == id);
            own.map(|publication| Published::new(publication, origin)).collect()
        };
        let mut by_name = IndexMap::<_, Vec<_>>::new();
        for variant in db.variants(session)? {
            let (tests, publications) = (newest_run(Some(variant.id)), published(Some(variant.id)));
            let published_url = publications.last().map(|newest| newest.url.clone());
            by_name.entry(variant.name.clone()).or_default().push(Version {
                caution: variant.caution(tests.as_ref()),
                variant,
                tests,
                published_url,
                publications,
            });
        }
        let named = |(name, versions): (String, Vec<_>)| {
            let address = addresses.iter().find(|address| address.name == name);
            Named { lasting: address.map(|address| Lasting::new(address, &versions, origin)), name, versions }
        };
        Ok(Self {
            variants: by_name.into_iter().map(named).collect(),
            sites: published(None),
            tests: newest_run(None),
            withdrawn: withdrawn.iter().map(|publication| Published::new(publication, origin)).collect(),
            published: db.count_published(session)?,
        })
    }
}

impl Service {
    pub async fn variants(&self, id: SessionId) -> Result<Variants> {
        let origin = self.settings.origin.clone();
        self.read_session(id, move |db, session| Variants::read(db, session.key, &origin)).await
    }

    pub(super) async fn variant(&self, session: &Session, id: u32) -> Result<Variant> {
        let key = session.key;
        self.store.read(move |db| db.variant(key, id)).await?.ok_or(Error::NotFound("variant"))
    }

    /// A version as a script to host elsewhere, and a name for its file.
    pub async fn variant_script(&self, session: &Session, id: u32, paths: &[String]) -> Result<(String, String)> {
        let paths = path_patterns(paths).map_err(|why| Error::invalid("paths", why))?;
        let variant = self.variant(session, id).await?;
        let stem = variant.name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let script = variant.script(&session.id, &paths);
        Ok((script, format!("{stem}-v{}.js", variant.version)))
    }
}
