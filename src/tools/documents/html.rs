//! A web page as Markdown.

use std::cell::{Cell, RefCell};

use htmd::element_handler::{Element, Handlers};
use htmd::options::{BulletListMarker, Options};
use html5ever::TokenizerResult;
use html5ever::tokenizer::{BufferQueue, Tag, TagKind, Token, TokenSink, TokenSinkResult, Tokenizer};
use html5ever::tree_builder::{Tracer, TreeBuilder, TreeBuilderOpts};
use markup5ever_rcdom::{Handle, RcDom};
use url::Url;

use super::converter::damaged;
use super::text::decoded;
use super::{Unreadable, tables};
use crate::session::text::excerpt;

/// Elements opened below this depth are left out and their text is kept. The parser's work for each tag grows
/// with depth, and the converter recurses.
const MAX_DEPTH: usize = 200;
/// How much of a page is searched for a `<meta>` charset.
const HEAD_BYTES: usize = 16 * 1024;
/// Elements whose content is not for reading.
const SKIPPED: [&str; 7] = ["script", "style", "svg", "template", "iframe", "noembed", "noframes"];

pub fn markdown(bytes: &[u8], url: Url, charset: Option<&str>) -> Result<String, Unreadable> {
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(HEAD_BYTES)]);
    let text = decoded(bytes, charset.or_else(|| parse(&head, url.clone()).1))?;
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        ..Options::default()
    };
    let title = |_: &dyn Handlers, element: &Element| {
        let title = excerpt(&element.node.first_child()?.text()?, 500);
        Some(format!("Title: {title}\n\n").into())
    };
    let converter = htmd::HtmlToMarkdown::builder().options(options).skip_tags(SKIPPED.into());
    let converter = converter.add_handler(vec!["title"], title).add_handler(vec!["table"], tables::table);
    converter.add_handler(tables::PARTS.into(), tables::layout).build().convert(parse(&text, url).0).map_err(damaged)
}

/// The page's tree, and the charset that it declares.
fn parse(text: &str, url: Url) -> (Handle, Option<&'static str>) {
    // With scripting off, <noscript> holds markup to be read.
    let builder =
        TreeBuilder::new(RcDom::default(), TreeBuilderOpts { scripting_enabled: false, ..Default::default() });
    let filter = TokenFilter { builder, base: RefCell::new(url), is_full: Cell::new(false), left_out: Cell::new(0) };
    let (tokenizer, input, mut charset) = (Tokenizer::new(filter, Default::default()), BufferQueue::default(), None);
    input.push_back(text.into());
    loop {
        match tokenizer.feed(&input) {
            TokenizerResult::Done => break,
            TokenizerResult::Script(_) => {}
            // A page that could be read this far is not in UTF-16, whatever it says.
            TokenizerResult::EncodingIndicator(label) => {
                let encoding = encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
                charset = charset.or(encoding.map(|encoding| encoding.output_encoding().name()));
            }
        }
    }
    tokenizer.end();
    (tokenizer.sink.builder.sink.document.clone(), charset)
}

/// Stands between html5ever's tokenizer and its tree builder, to bound depth and make addresses absolute.
struct TokenFilter {
    builder: TreeBuilder<Handle, RcDom>,
    base: RefCell<Url>,
    is_full: Cell<bool>,
    /// Start tags left out, whose end tags must be too.
    left_out: Cell<usize>,
}

impl TokenFilter {
    fn leaves_out(&self, tag: &Tag) -> bool {
        let is_skipped = SKIPPED.contains(&&*tag.name) && !matches!(&*tag.name, "svg" | "template");
        // These hold only text, so they add no depth, unless they stand in a drawing.
        if is_skipped && !self.builder.adjusted_current_node_present_but_not_in_html_namespace() {
            return false;
        }
        let left_out = match tag.kind {
            TagKind::StartTag if self.is_full.get() => self.left_out.get() + 1,
            TagKind::EndTag if self.left_out.get() > 0 => self.left_out.get() - 1,
            _ => return false,
        };
        self.left_out.set(left_out);
        true
    }

    fn resolve_addresses(&self, tag: &mut Tag) {
        let mut base = self.base.borrow_mut();
        tag.attrs.retain_mut(|attribute| {
            if !matches!(&*attribute.name.local, "href" | "src") {
                return true;
            }
            let Ok(url) = base.join(&attribute.value) else { return false };
            if &*tag.name == "base" {
                *base = url;
                return false;
            }
            // An embedded picture would cost thousands of tokens, but its description is worth keeping.
            attribute.value = if url.scheme() == "data" { "data:".into() } else { url.as_str().into() };
            url.scheme() != "javascript"
        });
    }
}

impl TokenSink for TokenFilter {
    type Handle = Handle;

    fn process_token(&self, mut token: Token, line: u64) -> TokenSinkResult<Handle> {
        let Token::TagToken(tag) = &mut token else { return self.builder.process_token(token, line) };
        // Old pages leave thousands of these open, and they mean nothing in Markdown.
        if &*tag.name == "font" {
            return TokenSinkResult::Continue;
        }
        if self.leaves_out(tag) {
            return self.builder.process_token(Token::CharacterTokens(" ".into()), line);
        }
        self.resolve_addresses(tag);
        let (result, open) = (self.builder.process_token(token, line), Count::default());
        self.builder.trace_handles(&open);
        self.is_full.set(open.0.get() > MAX_DEPTH);
        result
    }

    fn end(&self) {
        self.builder.end();
    }

    fn adjusted_current_node_present_but_not_in_html_namespace(&self) -> bool {
        self.builder.adjusted_current_node_present_but_not_in_html_namespace()
    }
}

/// Counts the elements that the tree builder holds open.
#[derive(Default)]
struct Count(Cell<usize>);

impl Tracer for Count {
    type Handle = Handle;

    fn trace_handle(&self, _: &Handle) {
        self.0.set(self.0.get() + 1);
    }
}
