//! Notices a model that keeps making the same call and getting the same result.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::session::{Message, ToolCall, ToolResult};
use crate::store::Repeat;
use crate::tools::QUESTION_TOOL;

pub const TELL_AT: u8 = 3;
pub const STOP_AT: u8 = 10;
/// A loop of more different calls than this is left to the turn's limits.
const REMEMBERED: usize = 32;

/// How often this call has now had this result.
///
/// The count of a built-in tool starts again whenever the model learns something new, since clicking "Next" between two
/// different pages is no loop. An MCP tool's never does: nothing says what each of its calls does out there.
pub fn count(recent: &mut Vec<Repeat>, call: &ToolCall, result: &ToolResult) -> u8 {
    let mut hasher = DefaultHasher::new();
    (&call.name, &call.input, &result.output, result.is_error).hash(&mut hasher);
    let hash = hasher.finish() as u32;
    let seen = match recent.iter().position(|seen| seen.hash == hash) {
        Some(at) => recent.remove(at),
        None => {
            recent.iter_mut().filter(|seen| !seen.is_remote).for_each(|seen| seen.count = 0);
            recent.drain(..recent.len().saturating_sub(REMEMBERED - 1));
            Repeat { hash, count: 0, is_remote: call.name.starts_with("mcp_") }
        }
    };
    let count = seen.count.saturating_add(1);
    recent.push(Repeat { count, ..seen });
    count
}

/// What the model is told beside a result that has come `count` times.
pub fn notice(count: u8) -> Option<String> {
    (count >= TELL_AT)
        .then(|| format!("This is call {count} with the same arguments and result. At {STOP_AT} the work is stopped."))
}

/// How many of the last steps asked one question and got one answer. An answer comes between runs, so [`count`] never sees it.
pub fn same_questions(transcript: &[Message]) -> u8 {
    let asked = transcript.rchunks_exact(2).take(STOP_AT.into()).map_while(|step| {
        let call = step[0].calls().next().filter(|call| call.name == QUESTION_TOOL)?;
        Some((&call.input, &step[1].result()?.output))
    });
    let last = asked.clone().next();
    asked.take_while(|step| Some(*step) == last).count() as u8
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(calls: &[(&str, &str)]) -> Vec<u8> {
        let mut recent = Vec::new();
        let counts = calls.iter().map(|&(name, output)| {
            let call = ToolCall { call_id: String::new(), name: name.into(), input: serde_json::json!({}) };
            count(&mut recent, &call, &call.answer(output))
        });
        counts.collect()
    }

    #[test]
    fn a_loop_counts_up_and_paging_does_not() {
        assert_eq!(counts(&[("a", ""), ("b", "")].repeat(3)), [1, 1, 1, 2, 2, 3]);
        assert_eq!(counts(&[("next", ""), ("read", "1"), ("next", ""), ("read", "2"), ("next", "")]), [1; 5]);
        assert_eq!(counts(&[("mcp_s__send", ""), ("read", "1"), ("mcp_s__send", "")]), [1, 1, 2]);
    }
}
