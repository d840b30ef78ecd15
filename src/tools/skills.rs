//! The operator's skills: folders in the Agent Skills format.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use yaml_rust2::YamlLoader;

use super::{Builtin, Context, Effect, Facility, ToolError, ToolOutcome, Touches};
use crate::sandbox::Folder;
use crate::session::policy::{Class, Need};
use crate::session::text::{decode, excerpt};

const MANIFEST: &str = "SKILL.md";
const MAX_DESCRIPTION_CHARS: usize = 1024;
const MAX_BUNDLED_FILES: usize = 500;

pub struct Skill {
    name: String,
    description: String,
    instructions: String,
    folder: PathBuf,
}

/// The skills under `root`, by name. One that cannot be read is logged and left out.
pub fn discover(root: &Path) -> io::Result<Vec<Skill>> {
    let folders = match fs::read_dir(root) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        folders => folders?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?,
    };
    let read = |folder: &PathBuf| {
        let skipped = |why: ToolError| tracing::warn!(folder = ?folder, why = why.0, "a skill was left out");
        Skill::read(folder).map_err(skipped).ok()
    };
    let mut skills: Vec<_> =
        folders.iter().filter(|folder| folder.is_dir() && !is_hidden(folder)).filter_map(read).collect();
    skills.sort_by(|a, b| (&a.name, &a.folder).cmp(&(&b.name, &b.folder)));
    skills.dedup_by(|later, first| {
        let is_duplicate = later.name == first.name;
        if is_duplicate {
            tracing::warn!(folder = ?later.folder, why = "another has its name", "a skill was left out");
        }
        is_duplicate
    });
    Ok(skills)
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn is_manifest(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(MANIFEST))
}

impl Skill {
    fn read(folder: &Path) -> Result<Self, ToolError> {
        let manifest = fs::read_dir(folder)?.flatten().map(|entry| entry.path()).find(|path| is_manifest(path));
        let text =
            decode(&fs::read(manifest.ok_or("it has no SKILL.md")?)?, None).replace("\r\n", "\n").replace('\r', "\n");
        let mut lines = text.trim_start().lines();
        lines.next().filter(|line| line.trim() == "---").ok_or("SKILL.md must start with a line of ---")?;
        let front: Vec<_> = lines.by_ref().take_while(|line| line.trim_end() != "---").collect();
        let entries = front.chunk_by(|_, line| line.is_empty() || line.starts_with(char::is_whitespace));
        let fields = YamlLoader::load_from_str(&entries.filter_map(as_yaml).collect::<Vec<_>>().join("\n"))
            .map_err(|why| format!("its front matter is not YAML: {why}"))?;
        let field = |name: &str| {
            let mut entries = fields.first()?.as_hash()?.iter();
            let (_, value) = entries.find(|(key, _)| key.as_str().is_some_and(|key| key.eq_ignore_ascii_case(name)))?;
            value.as_str().map(str::trim).filter(|value| !value.is_empty())
        };
        let name = field("name").or_else(|| folder.file_name()?.to_str()).ok_or("it has no name")?;
        Ok(Self {
            name: normal_name(name),
            description: excerpt(
                field("description").ok_or("its front matter has no description")?,
                MAX_DESCRIPTION_CHARS,
            ),
            instructions: lines.collect::<Vec<_>>().join("\n").trim().into(),
            folder: folder.into(),
        })
    }
}

/// One entry of the front matter, if it is of use here. Other programs' entries are often not valid YAML, and
/// people write "Use when: …" in a description, which YAML takes only in quotes.
fn as_yaml(lines: &[&str]) -> Option<String> {
    // Text pasted from a web page has no-break spaces, which YAML does not take for white space.
    let entry = lines.join("\n").replace('\u{a0}', " ");
    let (key, text) = entry.split_once(':')?;
    match key.trim().trim_matches(['"', '\'']).to_ascii_lowercase().as_str() {
        "description" if !text.trim_start().starts_with(['"', '\'', '|', '>']) => {
            Some(format!("description: {}", serde_json::json!(text)))
        }
        "description" | "name" => Some(entry),
        _ => None,
    }
}

/// A skill's name as the model gives it, which is also the name of its folder in the workspace.
fn normal_name(name: &str) -> String {
    name.trim().to_lowercase().replace(|c: char| !c.is_alphanumeric(), "-")
}

/// Copies what a skill bundles into the workspace, and lists it in `copied`.
fn copy_bundle(from: &Path, to: &str, workspace: &Folder, copied: &mut Vec<String>) -> Result<(), ToolError> {
    for entry in fs::read_dir(from)? {
        let (entry, is_full) = (entry?, copied.len() >= MAX_BUNDLED_FILES);
        let (source, target) = (entry.path(), format!("{to}/{}", entry.file_name().to_string_lossy()));
        // A link could lead anywhere on the host.
        match entry.file_type()? {
            _ if is_hidden(&source) || is_manifest(&source) => {}
            _ if is_full => return Err(format!("The skill has more than {MAX_BUNDLED_FILES} files.").into()),
            kind if kind.is_dir() => copy_bundle(&source, &target, workspace, copied)?,
            kind if kind.is_file() => {
                workspace.write(&target, &fs::read(source)?)?;
                copied.push(target);
            }
            _ => {}
        }
    }
    Ok(())
}

#[derive(Deserialize, JsonSchema)]
pub struct ListSkills {}

impl Builtin for ListSkills {
    const NAME: &'static str = "list_skills";
    const DESCRIPTION: &'static str =
        "Lists the team's own instructions for particular kinds of task. Look before you begin real work.";
    const CLASS: Class = Class::Outside;
    const NEED: Need = Need::Sandbox;
    const FACILITY: Option<Facility> = Some(Facility::Skills);

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        let lines = cx.toolbox.skills.iter().map(|skill| format!("{}: {}", skill.name, skill.description));
        Ok(lines.collect::<Vec<_>>().join("\n").into())
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct LoadSkill {
    name: String,
}

impl Builtin for LoadSkill {
    const NAME: &'static str = "load_skill";
    const DESCRIPTION: &'static str =
        "Gives a skill's instructions, which you should follow, and puts its files in the workspace.";
    const CLASS: Class = Class::Outside;
    const NEED: Need = Need::Sandbox;
    const FACILITY: Option<Facility> = Some(Facility::Skills);
    const EFFECT: Effect = Effect::Writes;
    const TOUCHES: Touches = Touches::Session;

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        let name = normal_name(&self.name);
        let skill = cx
            .toolbox
            .skills
            .iter()
            .find(|skill| skill.name == name)
            .ok_or("There is no such skill. list_skills gives the names.")?;
        let (folder, workspace) = (skill.folder.clone(), cx.workspace());
        let copy = move || {
            let mut copied = Vec::new();
            copy_bundle(&folder, &format!("skills/{name}"), &workspace, &mut copied).map(|()| copied)
        };
        let mut files = cx.blocking(copy).await?;
        files.sort();
        let listing = match files.is_empty() {
            true => String::new(),
            false => format!(
                "\n\n[Its files, now in the workspace; run a script through its interpreter:\n{}]",
                files.join("\n")
            ),
        };
        Ok(format!("{}{listing}", skill.instructions).into())
    }
}
