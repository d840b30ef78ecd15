//! HTML to a tree of bounded depth.

use std::cell::Cell;

use html5ever::TokenizerResult;
use html5ever::tokenizer::{BufferQueue, Tag, TagKind, Token, TokenSink, TokenSinkResult, Tokenizer};
use html5ever::tree_builder::{Tracer, TreeBuilder, TreeBuilderOpts, TreeSink};
use scraper::{Html, HtmlTreeSink};

pub type NodeId = <HtmlTreeSink as TreeSink>::Handle;

/// Elements opened below this depth are left out and their text is kept. The parser's work for each tag grows
/// with depth, and the readers recurse.
const MAX_DEPTH: usize = 200;
/// How much of a page is searched for a `<meta>` charset.
const HEAD_BYTES: usize = 16 * 1024;
/// Elements whose content is not markup.
const RAW_TEXT: [&str; 5] = ["script", "style", "iframe", "noembed", "noframes"];
const VOID: [&str; 9] = ["area", "base", "br", "col", "hr", "img", "input", "link", "meta"];

pub fn parse(text: &str, is_xhtml: bool) -> Html {
    run(text, is_xhtml).0
}

/// The charset that a page declares in its own head.
pub fn declared_charset(bytes: &[u8]) -> Option<&'static str> {
    run(&String::from_utf8_lossy(&bytes[..bytes.len().min(HEAD_BYTES)]), false).1
}

fn run(text: &str, is_xhtml: bool) -> (Html, Option<&'static str>) {
    // With scripting off, <noscript> holds markup to be read.
    let options = TreeBuilderOpts { scripting_enabled: false, ..Default::default() };
    let builder = TreeBuilder::new(HtmlTreeSink::new(Html::new_document()), options);
    let filter = TokenFilter { builder, is_xhtml, is_full: Cell::new(false), left_out: Cell::new(0) };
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
    (tokenizer.sink.builder.sink.finish(), charset)
}

/// Stands between html5ever's tokenizer and its tree builder.
struct TokenFilter {
    builder: TreeBuilder<NodeId, HtmlTreeSink>,
    is_xhtml: bool,
    is_full: Cell<bool>,
    /// Start tags left out, whose end tags must be too.
    left_out: Cell<usize>,
}

impl TokenFilter {
    fn leaves_out(&self, tag: &Tag) -> bool {
        // These add no depth, unless they stand in a drawing.
        let is_leaf = RAW_TEXT.contains(&&*tag.name) || VOID.contains(&&*tag.name);
        if is_leaf && !self.adjusted_current_node_present_but_not_in_html_namespace() {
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
}

impl TokenSink for TokenFilter {
    type Handle = NodeId;

    fn process_token(&self, token: Token, line: u64) -> TokenSinkResult<NodeId> {
        let Token::TagToken(mut tag) = token else { return self.builder.process_token(token, line) };
        // Old pages leave thousands of these open, and the parser would open each again in every later paragraph.
        if &*tag.name == "font" {
            tag.name = "span".into();
        }
        if self.leaves_out(&tag) {
            return self.builder.process_token(Token::CharacterTokens(" ".into()), line);
        }
        // In HTML, `<title/>` would swallow the rest of the page.
        let closes_itself = self.is_xhtml && tag.self_closing && !VOID.contains(&&*tag.name);
        let end =
            closes_itself.then(|| Tag { kind: TagKind::EndTag, self_closing: false, attrs: Vec::new(), ..tag.clone() });
        tag.self_closing &= end.is_none();
        let mut result = self.builder.process_token(Token::TagToken(tag), line);
        if let Some(end) = end {
            result = self.builder.process_token(Token::TagToken(end), line);
        }
        let open = OpenElements::default();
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
struct OpenElements(Cell<usize>);

impl Tracer for OpenElements {
    type Handle = NodeId;

    fn trace_handle(&self, _: &NodeId) {
        self.0.set(self.0.get() + 1);
    }
}
