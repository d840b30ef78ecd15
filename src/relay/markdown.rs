//! Laying out values as Markdown, and rewriting a model's Markdown so that it can ping nobody and load nothing.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use serde_json::Value;
use url::Url;

use crate::session::text::excerpt;

const MAX_ITEMS: usize = 20;
const MAX_DEPTH: usize = 4;
const MAX_VALUE_CHARS: usize = 600;
const MAX_OUTLINE_BYTES: usize = 8000;
const ZERO_WIDTH_SPACE: char = '\u{200b}';

/// Text as Markdown that means only itself.
pub fn escape(text: &str) -> String {
    text.chars().flat_map(|c| "\\`*_[]<>#|~&!".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

pub fn code_block(text: &str) -> String {
    let fence = "`".repeat(3.max(1 + text.split(|c| c != '`').map(str::len).max().unwrap_or(0)));
    format!("{fence}\n{text}\n{fence}")
}

/// A value as a nested list. A record of plain values in a list is one line.
pub fn outline(value: &Value) -> String {
    let mut text = String::new();
    write_outline(value, 0, &mut text);
    text
}

fn write_outline(value: &Value, depth: usize, out: &mut String) {
    let label = |name: &str| format!("**{}:** ", escape(name.trim()));
    let (count, entries): (_, Box<dyn Iterator<Item = (String, &Value)>>) = match value {
        Value::Object(fields) => (fields.len(), Box::new(fields.iter().map(|(name, value)| (label(name), value)))),
        Value::Array(items) => (items.len(), Box::new(items.iter().map(|item| (String::new(), item)))),
        _ => return,
    };
    let indent = "    ".repeat(depth);
    for (index, (label, item)) in entries.enumerate() {
        if (value.is_array() && index == MAX_ITEMS) || out.len() > MAX_OUTLINE_BYTES {
            return *out += &format!("{indent}- and {} more\n", count - index);
        }
        let line = match item {
            _ if is_plain(item) || depth == MAX_DEPTH => Some(plain(item)),
            Value::Object(fields) if value.is_array() && fields.values().all(is_plain) => Some(
                fields
                    .iter()
                    .map(|(name, value)| format!("{}: {}", escape(name), plain(value)))
                    .collect::<Vec<_>>()
                    .join(" · "),
            ),
            _ => None,
        };
        let label = if label.is_empty() && line.is_none() { format!("No. {}", index + 1) } else { label };
        *out += &format!("{indent}- {label}{}\n", line.as_deref().unwrap_or_default());
        if line.is_none() {
            write_outline(item, depth + 1, out);
        }
    }
}

fn is_plain(value: &Value) -> bool {
    value.as_array().is_none_or(Vec::is_empty) && value.as_object().is_none_or(|fields| fields.is_empty())
}

fn plain(value: &Value) -> String {
    let text = escape(&excerpt(&value.as_str().map_or_else(|| value.to_string(), Into::into), MAX_VALUE_CHARS));
    // At the start of an item, these would be read as another list or a rule.
    let is_mark = text.split(' ').next().is_some_and(|word| !word.is_empty() && word.chars().all(|c| "+-".contains(c)));
    if is_mark { format!("\\{text}") } else { text }
}

/// The words of Markdown as they were typed: an editor makes a link of each address.
pub fn typed_words(markdown: &str) -> String {
    let (mut words, mut is_address) = (String::new(), false);
    for event in Parser::new(markdown) {
        match event {
            Event::Start(Tag::Link { dest_url, .. }) if dest_url.starts_with("http") => {
                is_address = true;
                words += &dest_url;
            }
            Event::End(TagEnd::Link) => is_address = false,
            Event::Text(text) | Event::Code(text) | Event::Html(text) | Event::InlineHtml(text) if !is_address => {
                words += &text;
            }
            Event::SoftBreak | Event::HardBreak | Event::End(TagEnd::Paragraph | TagEnd::Item) => words.push(' '),
            _ => {}
        }
    }
    words
}

#[derive(Clone, Copy, PartialEq)]
pub enum Flavor {
    /// mrkdwn, where every mention starts with `<`.
    Slack,
    /// Markdown, where `@name` or a link into Linear is a mention.
    Linear,
}

impl Flavor {
    pub fn text(self, text: &str, is_code: bool) -> String {
        match self {
            Self::Slack => text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
            Self::Linear if is_code => text.into(),
            // Nor does a bare address become a link, which Linear may turn into a mention or an embed.
            Self::Linear => escape(text)
                .replace('@', &format!("@{ZERO_WIDTH_SPACE}"))
                .replace("://", &format!(":{ZERO_WIDTH_SPACE}//")),
        }
    }

    /// What opens and closes a link, if it may be one.
    fn link(self, address: &str) -> Option<(String, String)> {
        let url = Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        let address = url.as_str().replace('|', "%7C").replace('(', "%28").replace(')', "%29");
        match self {
            Self::Slack => Some((format!("<{}|", self.text(&address, false)), ">".into())),
            Self::Linear if url.host_str()?.trim_end_matches('.').ends_with("linear.app") => None,
            Self::Linear => Some(("[".into(), format!("]({address})"))),
        }
    }

    /// Writes the text out again from its parse, so that only the marks made here reach the service.
    pub fn render(self, markdown: &str) -> String {
        let (bold, bullet) = if self == Self::Slack { ("*", "•") } else { ("**", "-") };
        let (mut out, mut lists, mut links, mut code) = (String::new(), Vec::new(), Vec::new(), None::<String>);
        let new_line = |out: &mut String| out.extend((!out.is_empty() && !out.ends_with('\n')).then_some('\n'));
        let mut events = Parser::new_ext(markdown, Options::ENABLE_TABLES).peekable();
        while let Some(event) = events.next() {
            match event {
                Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                    // The parser splits text at each escape, and a split must not hide a pattern.
                    let mut text = text.into_string();
                    while let Some(Event::Text(more)) = events.next_if(|next| matches!(next, Event::Text(_))) {
                        text += &more;
                    }
                    match &mut code {
                        Some(code) => *code += &text,
                        None => out += &self.text(&text, false),
                    }
                }
                Event::Code(text) if text.contains('`') => out += &self.text(&text, false),
                Event::Code(text) => out += &format!("`{}`", self.text(&text, true)),
                Event::Start(Tag::CodeBlock(_)) => code = Some(String::new()),
                Event::End(TagEnd::CodeBlock) => {
                    new_line(&mut out);
                    let text = self.text(code.take().unwrap_or_default().trim_end(), true);
                    out += &format!(
                        "```\n{}\n```\n\n",
                        text.replace("``", &format!("`{ZERO_WIDTH_SPACE}`{ZERO_WIDTH_SPACE}"))
                    );
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    let (open, close) = self.link(&dest_url).filter(|_| links.is_empty()).unwrap_or_default();
                    out += &open;
                    links.push(close);
                }
                Event::End(TagEnd::Link | TagEnd::Image) => out += &links.pop().unwrap_or_default(),
                Event::Start(Tag::Strong | Tag::Heading { .. }) | Event::End(TagEnd::Strong) => out += bold,
                Event::End(TagEnd::Heading(_)) => out += &format!("{bold}\n\n"),
                Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis) => out.push('_'),
                Event::Start(Tag::List(first)) => lists.push(first),
                Event::End(TagEnd::List(_)) => {
                    lists.pop();
                    out.extend(lists.is_empty().then_some("\n\n"));
                }
                Event::Start(Tag::Item | Tag::TableHead | Tag::TableRow) => {
                    new_line(&mut out);
                    out += &"    ".repeat(lists.len().saturating_sub(1));
                    out += &match lists.last_mut() {
                        Some(Some(number)) => format!("{}. ", std::mem::replace(number, *number + 1)),
                        _ => format!("{bullet} "),
                    };
                }
                Event::End(TagEnd::TableCell) if matches!(events.peek(), Some(Event::Start(_))) => out += " · ",
                Event::End(TagEnd::Paragraph) if !lists.is_empty() => out.push('\n'),
                Event::End(TagEnd::Paragraph | TagEnd::Table | TagEnd::HtmlBlock) => out += "\n\n",
                Event::SoftBreak | Event::HardBreak => out.push('\n'),
                _ => {}
            }
        }
        out.trim_end().into()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_reads_as_a_list_and_its_text_stays_text() {
        let value = json!({"title": "*Big* <sale>", "plans": [{"name": "Free", "usd": 0}, {"name": "Team", "usd": null}], "tags": []});
        let expected = "• *title:* *Big* &lt;sale&gt;\n• *plans:*\n    • name: Free · usd: 0\n    • name: Team · usd: null\n• *tags:* []";
        assert_eq!(Flavor::Slack.render(&outline(&value)), expected);
        assert_eq!(Flavor::Slack.render(&outline(&json!(["-", "---", "+ tax", -5]))), "• -\n• ---\n• + tax\n• -5");
        assert!(outline(&json!({"n": vec![1; 25]})).ends_with("    - 1\n    - and 5 more\n"));
    }

    #[test]
    fn nothing_pings_in_slack() {
        let text = "<!here> &lt;!channel&gt; `<@U1>` [x](!everyone) [y](<https://a.example/|<!here>) \\<#C1>\n\n```\n<!here>\n```";
        let rendered = Flavor::Slack.render(&format!("{text}\n\n[ok](https://a.example/?a=1&b=2)"));
        assert!(rendered.ends_with("<https://a.example/?a=1&amp;b=2|ok>"), "{rendered}");
        assert_eq!(rendered.matches('<').count(), rendered.matches("<https://a.example/").count(), "{rendered}");
    }

    #[test]
    fn nothing_pings_or_loads_in_linear() {
        let text = "&#64;ana https\\://linear.app/x/profiles/ana [a](https://LINEAR.app/x/profiles/ana) ![b](https://a.example/b.png)";
        let expected = "@\u{200b}ana https:\u{200b}//linear.app/x/profiles/ana a [b](https://a.example/b.png)";
        assert_eq!(Flavor::Linear.render(text), expected);
    }

    #[test]
    fn headings_numbers_and_tables_keep_their_sense() {
        let text = "# Plans\n\n3. One\n4. **Two**\n\n| A | B |\n|---|---|\n| 1 | 2 |";
        assert_eq!(Flavor::Slack.render(text), "*Plans*\n\n3. One\n4. *Two*\n\n• A · B\n• 1 · 2");
    }
}
