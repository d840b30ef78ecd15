//! Thinking that an open model writes into its text, when its server does not take it out.

const TAGS: [(&str, &str); 4] =
    [("<think>", "</think>"), ("<thinking>", "</thinking>"), ("<thought>", "</thought>"), ("[THINK]", "[/THINK]")];

/// A whole text without the thinking at its start. Thinking that was never closed is all of the text.
pub fn without_thinking(text: &str) -> &str {
    let mut rest = text;
    while let Some((_, close)) = TAGS.iter().find(|(open, _)| rest.trim_start().starts_with(open)) {
        rest = rest.split_once(close).map_or("", |(_, after)| after.trim_start());
    }
    // A chat template may open the thinking itself, so that the model writes only the end of it. A reply that merely
    // quotes the tag has it within a line, in a code block, or after the opening tag.
    match rest.split_once("</think>") {
        Some((before, after))
            if (before.ends_with('\n') || after.starts_with(['\n', '\r']) || after.starts_with("{\""))
                && !before.contains("<think>")
                && before.matches("```").count() % 2 == 0 =>
        {
            after.trim_start()
        }
        _ => rest,
    }
}

/// Keeps thinking from those who watch a reply stream in.
#[derive(Default)]
pub struct ThinkingFilter {
    /// What has come while it is unclear whether the reply proper has begun.
    held: String,
    /// The tag that will end the thinking, while it lasts.
    close: Option<&'static str>,
    has_thought: bool,
    is_past: bool,
}

impl ThinkingFilter {
    /// Takes the next piece of text, and passes on what may be shown.
    pub fn push(&mut self, piece: &str, mut show: impl FnMut(&str)) {
        if self.is_past {
            return show(piece);
        }
        self.held.push_str(piece);
        loop {
            if let Some(close) = self.close {
                let Some(at) = self.held.find(close) else {
                    // Only the end can be the start of the tag.
                    self.held.drain(..self.held.floor_char_boundary(self.held.len().saturating_sub(close.len())));
                    return;
                };
                self.held.drain(..at + close.len());
            }
            let start = self.held.trim_start();
            self.close = TAGS.iter().find(|(open, _)| start.starts_with(open)).map(|(_, close)| *close);
            self.has_thought |= self.close.is_some();
            if self.close.is_none() {
                if !TAGS.iter().any(|(open, _)| open.starts_with(start)) {
                    self.is_past = true;
                    show(if self.has_thought { start } else { &self.held });
                }
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinking_is_left_out_however_the_stream_is_cut() {
        let cases = [
            ("\n<think>né {\"a\": 1}</think>\n\nBlue.", "Blue."),
            ("<think></think><thinking>so</thinking> {}", "{}"),
            ("<think>cut off", ""),
            ("<table> has no <think>a</think> here", "<table> has no <think>a</think> here"),
            (" Plain.", " Plain."),
        ];
        for (text, reply) in cases {
            assert_eq!(without_thinking(text), reply);
            let (mut filter, mut shown) = (ThinkingFilter::default(), String::new());
            text.chars().for_each(|c| filter.push(&c.to_string(), |piece| shown.push_str(piece)));
            assert_eq!(shown, reply);
        }
    }

    #[test]
    fn a_lone_closing_tag_ends_thinking_unless_it_is_quoted() {
        assert_eq!(without_thinking("Hm, so.\n</think>\n\nBlue."), "Blue.");
        assert_eq!(without_thinking("Hm.</think>{\"a\": 1}"), "{\"a\": 1}");
        for quoted in ["It ends with </think> always.", "{\"tag\": \"</think>\"}", "So:\n```\n</think>\n```"] {
            assert_eq!(without_thinking(quoted), quoted);
        }
    }
}
