//! Publishing by hand, choosing what is live, withdrawing and restoring.

use super::{Error, Published, Result, Service};
use crate::session::variant::path_patterns;
use crate::store::{Bundle, Session};

impl Service {
    pub async fn publish(&self, session: &Session, variant: u32, paths: &[String]) -> Result<Published> {
        let paths = path_patterns(paths).map_err(|why| Error::invalid("paths", why))?;
        let bundle = Bundle::script(&session.id, &self.variant(session, variant).await?, paths);
        let key = session.key;
        let published = self.store.write(move |tx| tx.publish(key, bundle)).await?;
        let published = published.map_err(|full| Error::Conflict(full.to_string()))?;
        Ok(Published::new(&published, &self.settings.origin))
    }

    /// What would go offline with the session, its sub-agents' included.
    pub async fn count_published(&self, session: &Session) -> Result<u32> {
        let key = session.key;
        self.read(move |db| db.count_published(key)).await
    }

    pub async fn withdraw(&self, session: &Session, token: String) -> Result<()> {
        let key = session.key;
        let found = self.store.write(move |tx| tx.set_withdrawn(key, &token, true)).await?;
        found.then_some(()).ok_or(Error::NotFound("publication"))
    }

    pub async fn restore(&self, session: &Session, token: String) -> Result<()> {
        let key = session.key;
        let found = self.store.write(move |tx| tx.set_withdrawn(key, &token, false)).await?;
        found.then_some(()).ok_or(Error::NotFound("withdrawn publication"))
    }

    pub async fn make_live(&self, session: &Session, token: String) -> Result<()> {
        let key = session.key;
        let found = self.store.write(move |tx| tx.make_live(key, &token)).await?;
        found.then_some(()).ok_or(Error::NotFound("published script"))
    }
}
