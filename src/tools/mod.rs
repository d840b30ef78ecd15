//! What an agent can do: the tool table, and one file for each family of tools.

mod ask;
mod browser;
mod context;
mod delegation;
mod documents;
mod editing;
mod evidence;
mod fetch;
mod files;
mod plan;
mod preload;
pub mod provenance;
mod remote;
mod save;
mod search;
mod shell;
mod skills;
mod target;
mod tool;
mod toolbox;
mod transcript;

pub use browser::{RecipeRun, SeenPage};
pub use context::Context;
pub use delegation::{AgentOrder, Delegate};
pub use documents::converter_main;
pub use editing::Hosting;
pub use search::SearchService;
pub use skills::{Skill, discover as discover_skills};
pub use tool::{Builtin, Command, Effect, Facility, Output, Tool, ToolError, ToolOutcome, Touches};
pub use toolbox::{Settings, Toolbox};
pub use transcript::render;

/// The tool that parks a run, and so runs in place of the other calls of its step.
pub const QUESTION_TOOL: &str = ask::ElicitUserInput::NAME;

/// Every built-in tool, in the order that the model sees them.
fn table() -> Vec<Tool> {
    vec![
        Tool::of::<files::ReadFile>(),
        Tool::of::<files::WriteFile>(),
        Tool::of::<files::ListFiles>(),
        Tool::of::<shell::RunShell>(),
        Tool::of::<documents::view_image::ViewImage>(),
        Tool::of::<fetch::FetchUrl>(),
        Tool::of::<ask::ElicitUserInput>(),
        Tool::of::<transcript::ReadToolResult>(),
        Tool::of::<transcript::ListTranscript>(),
        Tool::of::<transcript::ReadMessage>(),
        Tool::of::<transcript::SearchTranscript>(),
        Tool::of::<evidence::ListEvidence>(),
        Tool::of::<browser::BrowserExecute>(),
        Tool::of::<browser::BrowserSearch>(),
        Tool::of::<browser::DomQuery>(),
        Tool::of::<browser::InspectFrames>(),
        Tool::of::<browser::SaveCleanedHtml>(),
        Tool::of::<browser::CapturePreview>(),
        Tool::of::<browser::Screenshot>(),
        Tool::of::<editing::ApplyVariant>(),
        Tool::of::<editing::CheckVariant>(),
        Tool::of::<editing::SetPreviews>(),
        Tool::of::<editing::RefreshPreviews>(),
        Tool::of::<editing::RunTests>(),
        Tool::of::<editing::WaitForTestResults>(),
        Tool::of::<editing::PublishVariant>(),
        Tool::of::<editing::DeployLandingPage>(),
        Tool::of::<editing::PublishQaReport>(),
        Tool::of::<editing::ImportLegacySession>(),
        Tool::of::<search::WebSearch>(),
        Tool::of::<skills::ListSkills>(),
        Tool::of::<skills::LoadSkill>(),
        Tool::of::<plan::UpdatePlan>(),
        Tool::of::<plan::RecordRequirements>(),
        Tool::of::<delegation::SpawnAgents>(),
        Tool::of::<delegation::WaitForAgents>(),
        Tool::of::<delegation::ListAgents>(),
        Tool::of::<delegation::MessageAgent>(),
        Tool::of::<delegation::CancelAgent>(),
        Tool::of::<delegation::SubmitResult>(),
    ]
}
