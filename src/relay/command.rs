//! What a person can order with a button or a few words, without a model.

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::value::to_raw_value;

use crate::service::request::RunTask;
use crate::service::{Error, Result};
use crate::session::text::excerpt;
use crate::session::{ApprovalId, InputId, RequestId};

/// Words that may stand between a task's arguments.
const FILLERS: [&str; 6] = ["on", "at", "for", "with", "and", "please"];

/// What a button does. Each names what it was made for, so that a late click cannot act on something newer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    Answer(InputId, usize),
    Decide(ApprovalId, bool),
    Stop(Option<RequestId>),
}

impl Action {
    /// `stop`, `approve ID` or `refuse ID`, as a whole message.
    pub fn typed(text: &str) -> Option<Self> {
        let text = text.trim().trim_end_matches(['.', '!']).to_lowercase();
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            ["stop"] => Some(Self::Stop(None)),
            [verb @ ("approve" | "refuse"), id] if id.starts_with("approval-") => {
                Some(Self::Decide(ApprovalId(id.into()), verb == "approve"))
            }
            _ => None,
        }
    }
}

/// The name in `run NAME`, and what follows it.
pub fn named_task(text: &str) -> Option<(&str, &str)> {
    static COMMAND: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?is)^[\s,:]*run\s+[`*]?([\w.-]*\w)[`*]?[.,:!]?(\s.*)?$").expect("it is valid"));
    let command = COMMAND.captures(text)?;
    Some((command.get(1)?.as_str(), command.get(2).map_or("", |rest| rest.as_str())))
}

/// In any order, a target's address and `name=value` or `name="a value"`. A word that is neither is refused, since a
/// run without it would answer another question than was asked.
pub fn task_run(task: &str, arguments: &str) -> Result<RunTask> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        // Slack gives a link's label after it, in brackets. The comma after an address or a value is not part of it.
        Regex::new(r#"(https?://\S*[^\s,;.])(?: \([^)]*\))?|(\w[\w.-]*)=(?:["“]([^"”]*)["”]|['‘]([^'’]*)['’]|(\S*[^\s,;]|))|\S+"#)
            .expect("it is valid")
    });
    let (mut target_url, mut values) = (None, IndexMap::new());
    for word in WORD.captures_iter(arguments) {
        let bare = word[0].trim_matches(|c: char| c.is_ascii_punctuation()).to_lowercase();
        match (word.get(1), (3..=5).find_map(|group| word.get(group))) {
            (Some(url), _) if target_url.is_none() => target_url = Some(url.as_str().to_owned()),
            (_, Some(value)) if !values.contains_key(&word[2]) => {
                values.insert(word[2].to_owned(), to_raw_value(value.as_str()).map_err(Error::internal)?);
            }
            _ if bare.is_empty() || FILLERS.contains(&&*bare) => {}
            _ => {
                let usage = format!("{task} takes one address and values such as name=\"two words\"");
                return Err(Error::Conflict(format!("{usage}, and not “{}”", excerpt(&word[0], 80))));
            }
        }
    }
    Ok(RunTask { task: task.into(), target_url, values: Some(values), ..RunTask::default() })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_task_is_named_with_its_target_and_values() {
        let text =
            " Run `prices` region='EU west' on https://a.example/?b=c (A)\nplan=“Team plus”, from=https://b.example";
        let (name, arguments) = named_task(text).unwrap();
        let named = task_run(name, arguments).unwrap();
        assert_eq!((&*named.task, named.target_url.as_deref()), ("prices", Some("https://a.example/?b=c")));
        assert_eq!(json!(named.values), json!({"region": "EU west", "plan": "Team plus", "from": "https://b.example"}));
        assert_eq!(["run v1.2.", "Please run prices"].map(named_task), [Some(("v1.2", "")), None]);
    }

    #[test]
    fn punctuation_between_arguments_is_not_part_of_them() {
        let named = task_run("prices", "region=EU, seats=1,000; note= on https://a.example/b.").unwrap();
        assert_eq!(named.target_url.as_deref(), Some("https://a.example/b"));
        assert_eq!(json!(named.values), json!({"region": "EU", "seats": "1,000", "note": ""}));
    }

    #[test]
    fn no_word_is_dropped() {
        for arguments in ["plan=Team plus", "https://a.example https://b.example", "plan=Team plan=Pro"] {
            assert!(task_run("prices", arguments).is_err(), "{arguments}");
        }
    }

    #[test]
    fn only_a_whole_message_is_a_command() {
        assert_eq!(Action::typed(" Stop! "), Some(Action::Stop(None)));
        assert_eq!(["stop the ads", "approve it"].map(Action::typed), [None, None]);
    }
}
