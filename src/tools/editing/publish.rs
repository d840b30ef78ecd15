//! Freezing a variant or a folder at a public address.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::hosting::INDEX;
use super::title;
use crate::sandbox::Folder;
use crate::session::policy::{Class, Need};
use crate::session::variant::{Subject, TestRun, path_patterns, snippet};
use crate::store::Bundle;
use crate::tools::{Builtin, Context, Effect, ToolError, ToolOutcome, Touches};

const MAX_SITE_BYTES: u64 = 32 << 20;
const MAX_PROBLEMS_REPEATED: usize = 3;

#[derive(Deserialize, JsonSchema)]
pub struct PublishVariant {
    name: String,
    /// Default: the newest
    version: Option<u32>,
    /// Where it acts, such as / or /blog/*. Default: on every page that embeds it
    paths: Option<Vec<String>>,
}

impl Builtin for PublishVariant {
    const NAME: &'static str = "publish_variant";
    const DESCRIPTION: &'static str = "Freezes a version of a variant as a script at a public address, for a person to embed \
        in the real site.";
    const CLASS: Class = Class::Editing;
    const NEED: Need = Need::Sandbox;
    const EFFECT: Effect = Effect::Acts;
    const TOUCHES: Touches = Touches::Session;

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        let variant = cx.variant(Some(&self.name), self.version).await?;
        let paths = path_patterns(&self.paths.unwrap_or_default()).map_err(|why| format!("paths: {why}."))?;
        let bundle = Bundle::script(&cx.session.id, &variant, paths);
        let published = cx.write(move |tx, session| tx.publish(session, bundle)).await??;
        let (addresses, runs) = cx.read(|db, key| Ok((db.lasting_addresses(key)?, db.test_runs(key)?))).await?;
        let origin = cx.toolbox.hosting.origin();
        let mut lines = vec![format!("Published {} at {origin}{}", title(&variant), published.path())];
        if let Some(caution) = variant.caution(TestRun::newest(&runs, Some(variant.id))) {
            lines.push(format!("{caution} Fix that and publish again, or tell the user."));
            let problems = variant.check.iter().flat_map(|check| &check.problems).take(MAX_PROBLEMS_REPEATED);
            lines.extend(problems.map(|problem| format!("- {problem}")));
        }
        lines.push(format!("For the site's <head>, this version alone:\n{}", snippet(origin, &published.token)));
        for address in addresses.iter().filter(|address| address.name == variant.name) {
            let state = match address.serves == published.token {
                true => "serves this version".into(),
                false => {
                    format!("serves this only once a person makes it live at {origin}/edit/{}/variants", cx.session.id)
                }
            };
            lines.push(format!(
                "Better, the variant's lasting address, which {state}:\n{}",
                snippet(origin, &address.token)
            ));
        }
        Ok(lines.join("\n").into())
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct DeployLandingPage {
    /// A workspace folder with an index.html
    directory: String,
}

impl Builtin for DeployLandingPage {
    const NAME: &'static str = "deploy_landing_page";
    const DESCRIPTION: &'static str = "Freezes a workspace folder as a static site at a public address, which you can open too. \
        Links between its files must be relative. Its scripts run, but have no cookies or localStorage.";
    const CLASS: Class = Class::Editing;
    const NEED: Need = Need::Sandbox;
    const EFFECT: Effect = Effect::Acts;
    const TOUCHES: Touches = Touches::Session;

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        let workspace = cx.workspace();
        let (bundle, count) = cx.blocking(move || read_site(&workspace, self.directory.trim())).await?;
        let published = cx.write(move |tx, session| tx.publish(session, bundle)).await??;
        Ok(format!("Deployed at {}{}\nFiles: {count}.", cx.toolbox.hosting.origin(), published.path()).into())
    }
}

/// The folder's files and how many they are. Hidden ones, such as `.env` and all in `.git`, stay private.
fn read_site(workspace: &Folder, typed: &str) -> Result<(Bundle, usize), ToolError> {
    let directory = crate::sandbox::check_folder_path(if typed == "/" { "" } else { typed })?;
    let listing = workspace.list(&directory)?;
    if listing.truncated {
        return Err("The folder has over 1,000 files. Put only the finished site in a folder of its own.".into());
    }
    let inside = |path: &'_ str| Some(path.get(directory.len()..)?.trim_start_matches('/').to_owned());
    let is_public = |name: &str| !name.split('/').any(|part| part.starts_with('.'));
    let named = listing.files.iter().filter_map(|file| Some((inside(&file.path)?, file)));
    let public: Vec<_> = named.filter(|(name, _)| is_public(name)).collect();
    if public.iter().all(|(name, _)| name != INDEX) {
        return Err(format!("\"{typed}\" is not a folder with an {INDEX} at its top.").into());
    }
    if public.iter().map(|(_, file)| file.bytes).sum::<u64>() > MAX_SITE_BYTES {
        return Err(format!("The folder is over the limit of {} MiB for a site.", MAX_SITE_BYTES >> 20).into());
    }
    let files =
        public.into_iter().map(|(name, file)| workspace.read(&file.path, file.bytes).map(|bytes| (name, bytes)));
    let files = files.collect::<Result<Vec<_>, _>>()?;
    let count = files.len();
    Ok((Bundle::new(Subject::Site { directory }, files), count))
}
