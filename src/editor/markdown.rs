//! Untrusted text as HTML. Markup in it stays text, nothing in it loads by itself, and nesting is bounded.

use std::fmt;

use pulldown_cmark::{CowStr, Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd, TextMergeStream};
use url::Url;

const MAX_DEPTH: usize = 24;
const OPTIONS: Options = Options::ENABLE_TABLES.union(Options::ENABLE_STRIKETHROUGH).union(Options::ENABLE_TASKLISTS);

/// HTML that a template may write as it is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Markup(String);

impl askama::filters::HtmlSafe for Markup {}

impl fmt::Display for Markup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Markup {
    fn of<'a>(events: Vec<Event<'a>>) -> Self {
        let mut html = String::new();
        pulldown_cmark::html::push_html(&mut html, events.into_iter());
        Self(html)
    }

    /// Plain text, with its web addresses as links.
    pub fn plain(text: &str) -> Self {
        let mut events = Vec::new();
        push_linked(&mut events, text);
        Self::of(events)
    }

    pub fn markdown(text: &str) -> Self {
        let mut events = Vec::new();
        // What closes each open element; `None` for one that was left out.
        let mut open: Vec<Option<Event>> = Vec::new();
        let (mut literal_from, mut wordless_link, mut outline) = (None, None, Vec::new());
        let mut source = TextMergeStream::new(Parser::new_ext(text, OPTIONS)).peekable();
        while let Some(event) = source.next() {
            let is_empty = matches!(source.peek(), Some(Event::End(_)));
            if matches!(&event, Event::Text(text) | Event::Code(text) | Event::InlineHtml(text) if !text.trim().is_empty())
            {
                wordless_link = None;
            }
            match event {
                // A screen reader would announce a heading or a header that says nothing.
                Event::Start(Tag::Heading { .. }) if is_empty => open.push(None),
                Event::Start(Tag::TableCell) if is_empty && open.len() < MAX_DEPTH => {
                    open.push(Some(Event::Html("<td></td>".into())));
                }
                Event::Start(tag) => {
                    let address = bare_address(&tag);
                    let is_literal = matches!(tag, Tag::Link { .. } | Tag::Image { .. } | Tag::CodeBlock(_));
                    let ends =
                        (open.len() < MAX_DEPTH).then(|| element(tag, literal_from.is_some(), &mut outline)).flatten();
                    if is_literal && ends.is_some() {
                        literal_from.get_or_insert(open.len());
                        wordless_link = address;
                    }
                    let (start, end) = ends.unzip();
                    events.extend(start);
                    open.push(end);
                }
                Event::End(_) => {
                    let end = open.pop().flatten();
                    if literal_from.take_if(|depth| *depth == open.len()).is_some() {
                        events.extend(wordless_link.take());
                    }
                    events.extend(end);
                }
                Event::Text(text) if literal_from.is_none() => push_linked(&mut events, &text),
                Event::Html(text) | Event::InlineHtml(text) => events.push(Event::Text(text)),
                Event::TaskListMarker(is_done) => {
                    let state = if is_done { r#"checked aria-label="Done""# } else { r#"aria-label="To do""# };
                    events.push(Event::InlineHtml(format!(r#"<input type="checkbox" disabled {state}> "#).into()));
                }
                Event::SoftBreak => events.push(Event::HardBreak),
                event => events.push(event),
            }
        }
        Self::of(events)
    }
}

/// Markdown as one line of plain text.
pub fn words(text: &str) -> String {
    let word = |event| match event {
        Event::Text(text) | Event::Code(text) | Event::Html(text) | Event::InlineHtml(text) => text,
        Event::SoftBreak | Event::HardBreak | Event::End(TagEnd::Paragraph | TagEnd::Item | TagEnd::Heading(_)) => {
            " ".into()
        }
        _ => "".into(),
    };
    Parser::new_ext(text, OPTIONS).map(word).fold(String::new(), |line, word| line + &word)
}

/// How an element opens and closes, or `None` to keep only what is inside it. `outline` has the levels, as written, of
/// the headings that it stands under.
fn element<'a>(tag: Tag<'a>, is_in_link: bool, outline: &mut Vec<HeadingLevel>) -> Option<(Event<'a>, Event<'a>)> {
    let tag = match tag {
        Tag::Link { .. } | Tag::Image { .. } if is_in_link => return None,
        Tag::Link { link_type: LinkType::Email, dest_url, .. } => return link(&format!("mailto:{dest_url}")),
        // An image would tell its server who is reading, and could carry the transcript there in its address.
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => return link(&dest_url),
        // The page's own headings come first, and no level is skipped.
        Tag::Heading { level, .. } => {
            outline.retain(|above| *above < level);
            outline.push(level);
            let level = HeadingLevel::try_from(outline.len() + 2).unwrap_or(HeadingLevel::H6);
            Tag::Heading { level, id: None, classes: Vec::new(), attrs: Vec::new() }
        }
        // These scroll, so the keyboard must reach them. A table's alignment would be an inline style, which is forbidden.
        Tag::Table(_) => return Some((Event::Html(r#"<table tabindex="0">"#.into()), Event::End(TagEnd::Table))),
        Tag::CodeBlock(_) => {
            return Some((Event::Html(r#"<pre tabindex="0"><code>"#.into()), Event::End(TagEnd::CodeBlock)));
        }
        Tag::HtmlBlock => Tag::Paragraph,
        tag => tag,
    };
    let end: TagEnd = tag.to_end();
    Some((Event::Start(tag), Event::End(end)))
}

/// What a link without words shows, so that it can be seen and followed. It is used only if `element` kept the link.
fn bare_address<'a>(tag: &Tag<'a>) -> Option<Event<'a>> {
    let (Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = tag else { return None };
    Some(Event::Text(dest_url.clone()))
}

fn link(address: &str) -> Option<(Event<'static>, Event<'static>)> {
    let url = Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https" | "mailto"))?;
    let href = askama::filters::escape(url.as_str(), askama::filters::Html).ok()?;
    let start = format!(r#"<a href="{href}" target="_blank" rel="noopener noreferrer nofollow">"#);
    Some((Event::InlineHtml(start.into()), Event::InlineHtml("</a>".into())))
}

fn push_linked(events: &mut Vec<Event>, text: &str) {
    let owned = |text: &str| Event::Text(CowStr::from(text.to_owned()));
    let (mut written, mut searched) = (0, 0);
    for (at, _) in text.match_indices("http") {
        let rest = &text[at..];
        if at < searched || !(rest.starts_with("http://") || rest.starts_with("https://")) {
            continue;
        }
        let word = rest.split(|c: char| c.is_whitespace() || "<>\"`，。、）".contains(c)).next().unwrap_or(rest);
        searched = at + word.len();
        let mut address = word.trim_end_matches(['.', ',', ';', ':', '!', '?', '\'', ']']);
        if !address.contains('(') {
            address = address.trim_end_matches([')', '.']);
        }
        if let Some((start, end)) = link(address) {
            events.extend([owned(&text[written..at]), start, owned(address), end]);
            written = at + address.len();
        }
    }
    events.push(owned(&text[written..]));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn html(text: &str) -> String {
        Markup::markdown(text).0.replace(r#" target="_blank" rel="noopener noreferrer nofollow""#, "").replace('\n', "")
    }

    #[test]
    fn only_web_and_mail_addresses_become_links() {
        for (text, expected) in [
            ("[a](javascript:alert(1))", "<p>a</p>"),
            ("[a](JaVa&#115;cript:x) [b](data:text/html,x) [c](/sign-out)", "<p>a b c</p>"),
            ("![a](https://x.test/p.png)", r#"<p><a href="https://x.test/p.png">a</a></p>"#),
            ("[![a](https://x.test/p)](https://y.test)", r#"<p><a href="https://y.test/">a</a></p>"#),
            ("(see https://x.test/a.)", r#"<p>(see <a href="https://x.test/a">https://x.test/a</a>.)</p>"#),
            ("<a@x.test>", r#"<p><a href="mailto:a@x.test">a@x.test</a></p>"#),
            ("```\nhttps://x.test\n```", r#"<pre tabindex="0"><code>https://x.test</code></pre>"#),
        ] {
            assert_eq!(html(text), expected);
        }
        assert!(!html(r#"[a](<mailto:a"onclick="x>)"#).contains(r#""onclick"#));
    }

    #[test]
    fn no_link_heading_or_header_is_empty() {
        assert_eq!(html("![](https://x.test/p)"), r#"<p><a href="https://x.test/p">https://x.test/p</a></p>"#);
        let around_picture = html("[![](https://x.test/p)](https://y.test)");
        assert_eq!(around_picture, r#"<p><a href="https://y.test/">https://y.test</a></p>"#);
        assert_eq!(html("[a![](https://x.test/p)](https://y.test)"), r#"<p><a href="https://y.test/">a</a></p>"#);
        assert_eq!(html("#\n## a"), "<h3>a</h3>");
        assert!(html("| | Pro |\n|-|-|\n| SSO | |").contains("<tr><td></td><th>Pro</th></tr>"));
    }

    #[test]
    fn markup_stays_text() {
        assert_eq!(html("a <b>b</b>"), "<p>a &lt;b&gt;b&lt;/b&gt;</p>");
        assert_eq!(html("<script>x</script>"), "<p>&lt;script&gt;x&lt;/script&gt;</p>");
    }

    #[test]
    fn nesting_is_bounded_and_keeps_the_text() {
        let quotes = html(&format!("{}deep", "> ".repeat(50_000)));
        assert_eq!((quotes.matches("<blockquote>").count(), quotes.matches("</blockquote>").count()), (24, 24));
        assert!(quotes.contains("deep"));
    }
}
