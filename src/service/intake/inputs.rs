//! Checking the inputs that a task is to run on.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use sha2::{Digest, Sha256};

use super::{Checker, message, non_blank, profile};
use crate::service::request::{BatchInput, MAX_INPUTS, MAX_NAME_CHARS};
use crate::service::{Error, Result};
use crate::session::text::excerpt;
use crate::session::{TaskInput, placeholders, without_credentials};
use crate::store::{InputList, PackedFiles, TaskVersion};

/// A value that a prompt repeats must not blow it up past what a request could have sent.
const MAX_PROMPT_BYTES: usize = 8 << 20;

pub struct InputChecker<'v> {
    version: &'v TaskVersion,
    /// Each name in the prompt, and how often it stands there.
    wanted: IndexMap<&'v str, usize>,
}

impl<'v> InputChecker<'v> {
    pub fn new(version: &'v TaskVersion) -> Self {
        let mut wanted = IndexMap::new();
        placeholders(&version.assignment.prompt).for_each(|name| *wanted.entry(name).or_default() += 1);
        Self { version, wanted }
    }

    pub fn one(&self, given: BatchInput) -> Result<(TaskInput, PackedFiles)> {
        let mut check = Checker::default();
        let own_target = non_blank(given.target_url).and_then(|url| profile::target(&mut check, "targetUrl", url));
        let url = own_target.as_deref().and_then(|url| url::Url::parse(url).ok());
        let has_credentials = url.is_some_and(|url| !url.username().is_empty() || url.password().is_some());
        check.require(!has_credentials, "targetUrl", "must not hold credentials; put them in the task's siteAuth");
        let given_values = given.values.into_iter().flatten().filter(|(_, value)| value.get() != "null");
        let values = given_values
            .map(|(name, value)| (name, serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().to_owned())));
        let mut input = TaskInput { key: String::new(), target_url: own_target, values: values.collect() };
        input.key = non_blank(given.key).map_or_else(|| default_key(&input), |key| key.trim().into());
        check.length("key", &input.key, MAX_NAME_CHARS);
        input.target_url = input.target_url.or_else(|| self.version.profile.target_url.clone());
        let mut length = self.version.assignment.prompt.len();
        for (name, count) in &self.wanted {
            match input.value(name) {
                Some(value) => length += count * value.len(),
                None => {
                    check.refuse(&format!("values.{name}"), format_args!("is required: the prompt has {{{{{name}}}}}"))
                }
            }
        }
        let limit = MAX_PROMPT_BYTES >> 20;
        check.require(
            length <= MAX_PROMPT_BYTES,
            "values",
            format_args!("would make the prompt longer than {limit} MiB"),
        );
        let files = message::files(&mut check, given.files, &self.version.profile)?;
        check.finish((input, PackedFiles::of(&files)))
    }

    pub fn list(&self, given: Vec<BatchInput>) -> Result<InputList> {
        if given.len() > MAX_INPUTS {
            return Err(Error::invalid("inputs", format!("must have at most {MAX_INPUTS} items")));
        }
        let (mut list, mut keys, mut repeats) = (InputList::default(), HashSet::new(), HashMap::<_, u32>::new());
        for (index, given) in given.into_iter().enumerate() {
            let is_named = given.key.as_ref().is_some_and(|key| !key.trim().is_empty());
            let (mut input, files) = self.one(given).map_err(|error| error.under(&format!("inputs[{index}]")))?;
            if !is_named && keys.contains(&input.key) {
                let repeat = repeats.entry(input.key.clone()).and_modify(|count| *count += 1).or_insert(2);
                input.key = format!("{} ({repeat})", input.key);
            }
            if !keys.insert(input.key.clone()) {
                let problem = format!("\"{}\" is used twice", excerpt(&input.key, 64));
                return Err(Error::invalid(&format!("inputs[{index}].key"), problem));
            }
            list.push(&input, input.site(), files)?;
        }
        Ok(list)
    }
}

/// The same whatever order the values came in. One that is long, or has lost a token, ends in a digest of the whole.
fn default_key(input: &TaskInput) -> String {
    let mut values: Vec<_> = input.values.iter().collect();
    values.sort_unstable();
    let parts: Vec<_> =
        input.target_url.iter().chain(values.into_iter().map(|(_, value)| value)).map(String::as_str).collect();
    let shown: Vec<_> = parts.iter().map(|&part| without_credentials(part.into())).collect();
    match (parts.join(" ").trim(), shown.join(" ").trim()) {
        ("", _) => "default".into(),
        (key, shown) if key == shown && key.len() <= MAX_NAME_CHARS - 16 => key.into(),
        (key, shown) => format!("{} {}", excerpt(shown, 200), hex::encode(&Sha256::digest(key)[..8])),
    }
}
