//! A session's variants, with all that is known of each version.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Error, Result, Service};
use crate::session::variant::{Publication, Subject, TestRun, Variant};
use crate::session::{SessionId, Timestamp};
use crate::store::{self, Db, Session, SessionKey};

#[derive(Serialize, JsonSchema)]
pub struct Variants {
    /// In the order that they were made.
    pub variants: Vec<Named>,
    pub sites: Vec<Published>,
    /// The newest test run that had no variant applied.
    pub tests: Option<TestRun>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "NamedVariant")]
pub struct Named {
    pub name: String,
    /// Oldest first.
    pub versions: Vec<Version>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "VariantVersion")]
pub struct Version {
    #[serde(flatten)]
    pub variant: Variant,
    /// Its newest test run.
    pub tests: Option<TestRun>,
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
            snippet: publication.variant_id().map(|_| publication.snippet(origin)),
            subject: publication.subject.clone(),
            created_at: publication.created_at,
        }
    }
}

impl Variants {
    fn read(db: &Db, session: SessionKey, origin: &str) -> store::Result<Self> {
        let (runs, publications) = (db.test_runs(session)?, db.publications(session)?);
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
                variant,
                tests,
                published_url,
                publications,
            });
        }
        let variants = by_name.into_iter().map(|(name, versions)| Named { name, versions }).collect();
        Ok(Self { variants, sites: published(None), tests: newest_run(None) })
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
    pub async fn variant_script(&self, session: &Session, id: u32) -> Result<(String, String)> {
        let variant = self.variant(session, id).await?;
        let stem = variant.name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let script = variant.script(&session.id, &[]);
        Ok((script, format!("{stem}-v{}.js", variant.version)))
    }
}
