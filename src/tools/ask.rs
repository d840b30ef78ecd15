//! Asking a person.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Builtin, Command, Context, Output, ToolOutcome, Touches};
use crate::session::policy::Need;

const MAX_QUESTION_BYTES: usize = 16 * 1024;
const MAX_OPTIONS: usize = 20;

#[derive(Deserialize, JsonSchema)]
pub struct ElicitUserInput {
    question: String,
    /// Suggested answers.
    options: Option<Vec<String>>,
}

impl Builtin for ElicitUserInput {
    const NAME: &'static str = "elicit_user_input";
    const DESCRIPTION: &'static str = "Asks a person and waits, possibly for hours. Use it only when you cannot go on \
        without the answer. Other calls in the same step are not run.";
    const NEED: Need = Need::People;
    const TOUCHES: Touches = Touches::Run;

    async fn run(self, _: Arc<Context>) -> ToolOutcome {
        let Self { question, options } = self;
        let options: Vec<_> = options.into_iter().flatten().filter(|option| !option.trim().is_empty()).collect();
        if question.trim().is_empty() {
            return Err("The question is blank.".into());
        }
        if options.len() > MAX_OPTIONS
            || options.iter().chain([&question]).map(String::len).sum::<usize>() > MAX_QUESTION_BYTES
        {
            return Err(format!("Keep it under {MAX_QUESTION_BYTES} bytes and {MAX_OPTIONS} options.").into());
        }
        Ok(Output::Command(Command::Ask { question, options }))
    }
}
