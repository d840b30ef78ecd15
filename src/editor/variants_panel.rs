//! Variants in the panel of a session's page: its own, and its sub-agents'.

use askama::Template;

use super::badge::Badge;
use super::panel::tree;
use super::visit::Visit;
use crate::session::variant::{TestRun, TestStatus, Variant};
use crate::store::{Db, Result, SessionKey};

#[derive(Template)]
#[template(path = "variants_panel.html")]
pub struct VariantsPanel {
    /// Only sessions that have something to show.
    owners: Vec<VariantOwner>,
}

/// A session, and what it has made.
pub struct VariantOwner {
    pub base: String,
    /// The sub-agent's title, if it is one.
    pub agent: Option<String>,
    pub variants: Vec<VariantSummary>,
    pub sites: usize,
    pub tests: Option<Badge>,
}

pub struct VariantSummary {
    pub newest: Variant,
    pub badges: Vec<Badge>,
    /// Which versions are out, such as "Version 1 is live".
    pub note: Option<String>,
}

impl VariantsPanel {
    pub fn load(db: &Db, visit: &Visit) -> Result<Self> {
        let own = VariantOwner::load(db, visit.session.key, visit.path(), None)?;
        Ok(Self { owners: own.into_iter().chain(VariantOwner::sub_agents(db, visit)?).collect() })
    }

    fn count(&self) -> usize {
        self.owners.iter().map(|owner| owner.variants.len()).sum()
    }
}

impl VariantOwner {
    pub fn sub_agents(db: &Db, visit: &Visit) -> Result<Vec<Self>> {
        let children = tree(&db.descendants(visit.session.root)?, visit.session.key).into_iter();
        let owners =
            children.map(|(_, child)| Self::load(db, child.key, format!("/edit/{}", child.id), Some(child.title)));
        owners.filter_map(Result::transpose).collect()
    }

    fn load(db: &Db, session: SessionKey, base: String, agent: Option<String>) -> Result<Option<Self>> {
        let (newest, runs, mut publications) =
            (db.newest_variants(session)?, db.test_runs(session)?, db.publications(session)?);
        if newest.is_empty() && runs.is_empty() && publications.is_empty() {
            return Ok(None);
        }
        // A withdrawn landing page still leads to the page where it can be restored.
        let sites = publications.iter().filter(|publication| publication.variant_id().is_none()).count();
        publications.retain(|publication| !publication.is_withdrawn);
        let (addresses, versions) = (db.lasting_addresses(session)?, db.variant_versions(session)?);
        let summary = |newest: Variant| {
            let (mut live, mut published) = (None, Vec::new());
            for (id, _, version) in versions.iter().filter(|(_, name, _)| *name == newest.name) {
                let mut own =
                    publications.iter().filter(|publication| publication.variant_id() == Some(*id)).peekable();
                published.extend(own.peek().map(|_| *version));
                if own.any(|publication| addresses.iter().any(|address| address.serves == publication.token)) {
                    live = Some(*version);
                }
            }
            let tests = TestRun::newest(&runs, Some(newest.id));
            let badges = badges(&newest, tests, published.contains(&newest.version));
            VariantSummary { note: note(live, &published), badges, newest }
        };
        let (variants, tests) =
            (newest.into_iter().map(summary).collect(), TestRun::newest(&runs, None).map(tests_badge));
        Ok(Some(Self { base, agent, variants, sites, tests }))
    }
}

fn note(live: Option<u32>, published: &[u32]) -> Option<String> {
    let others: Vec<_> = published.iter().filter(|version| Some(**version) != live).map(u32::to_string).collect();
    let others = (!others.is_empty()).then(|| format!("Published: version {}", others.join(", ")));
    let parts: Vec<_> = live.map(|live| format!("Version {live} is live")).into_iter().chain(others).collect();
    (!parts.is_empty()).then(|| parts.join(". "))
}

pub fn badges(variant: &Variant, tests: Option<&TestRun>, is_published: bool) -> Vec<Badge> {
    let check = match &variant.check {
        None => Badge { tone: "quiet", label: "Not checked" },
        Some(check) if check.passed => Badge { tone: "good", label: "Checked" },
        Some(_) => Badge { tone: "warn", label: "Has problems" },
    };
    let published = is_published.then_some(Badge { tone: "accent", label: "Published" });
    [Some(check), tests.map(tests_badge), published].into_iter().flatten().collect()
}

fn tests_badge(run: &TestRun) -> Badge {
    let status = run.status();
    let label = match status {
        TestStatus::Passed => "Tests passed",
        TestStatus::Failed => "Tests failed",
        TestStatus::Unfinished => "Tests unfinished",
    };
    Badge { tone: status.tone(), label }
}
