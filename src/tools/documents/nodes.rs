//! Shorthands for building the view's tree, shared by every format.

use super::case::TextTransform;
use crate::view::{Cell, Control, Node, Style};

pub fn text(text: impl Into<String>) -> Node {
    Node::Text(text.into())
}

pub fn line(content: impl Into<String>) -> Node {
    Node::Block(vec![text(content)])
}

pub fn note(label: impl Into<String>, children: Vec<Node>) -> Node {
    Node::Note(label.into(), children)
}

/// A note such as `{comment by Ann: …}`.
pub fn note_by(label: &str, author: Option<&str>, mut children: Vec<Node>) -> Node {
    // A note of one paragraph stays inside the sentence that it belongs to.
    if let [Node::Block(only)] = &mut children[..] {
        children = std::mem::take(only);
    }
    match author.map(str::trim).filter(|author| !author.is_empty()) {
        Some(author) => note(format!("{label} by {author}"), children),
        None => note(label, children),
    }
}

/// `node`, which shows `words`. A note drops the spaces at its ends, so they are put around it.
pub fn with_spaces_of(words: &str, node: Node) -> impl Iterator<Item = Node> + use<> {
    let is_note = matches!(node, Node::Note(..));
    let space = |has_space: bool| (is_note && has_space).then(|| text(" "));
    [space(words.starts_with(char::is_whitespace)), Some(node), space(words.ends_with(char::is_whitespace))]
        .into_iter()
        .flatten()
}

pub fn link(address: &str, children: Vec<Node>) -> Node {
    Node::Control(Box::new(Control { role: "link".into(), target: address.into(), children, ..Control::default() }))
}

pub fn cell(children: Vec<Node>, header: bool) -> Cell {
    Cell { children, header, columns: 1, rows: 1 }
}

/// Appends a run of text, joined to the last one if both have the same marks. Editors split runs at will, even
/// inside a word.
pub fn push_run(nodes: &mut Vec<Node>, run: Node) {
    let (previous, children) = match (nodes.last_mut(), run) {
        (Some(Node::Text(previous)), Node::Text(text)) => return previous.push_str(&text),
        (Some(Node::Styled(last, previous)), Node::Styled(style, children)) if *last == style => (previous, children),
        (Some(Node::Note(last, previous)), Node::Note(label, children)) if *last == label => (previous, children),
        (Some(Node::Control(last)), Node::Control(link)) if last.role == "link" && last.target == link.target => {
            (&mut last.children, link.children)
        }
        (_, run) => return nodes.push(run),
    };
    children.into_iter().for_each(|child| push_run(previous, child));
}

/// Appends a list item, nested `level` deep under the items before it.
pub fn push_item(nodes: &mut Vec<Node>, level: usize, item: Node) {
    match nodes.last_mut() {
        Some(Node::Item(_, children)) if level > 0 => push_item(children, level - 1, item),
        _ => nodes.push(item),
    }
}

/// A list's counter in a style named as HTML does: `a`, `A`, `i`, `I`, or anything else for digits.
pub fn counter(number: i64, style: &str) -> String {
    const ROMAN: [(i64, &str); 13] = [
        (1000, "m"),
        (900, "cm"),
        (500, "d"),
        (400, "cd"),
        (100, "c"),
        (90, "xc"),
        (50, "l"),
        (40, "xl"),
        (10, "x"),
        (9, "ix"),
        (5, "v"),
        (4, "iv"),
        (1, "i"),
    ];
    let (mut rest, mut letters) = (number, String::new());
    match (style, number) {
        ("a" | "A", 1..) => {
            while rest > 0 {
                letters.insert(0, char::from(b'a' + ((rest - 1) % 26) as u8));
                rest = (rest - 1) / 26;
            }
        }
        ("i" | "I", 1..4000) => {
            for (value, numeral) in ROMAN {
                letters += &numeral.repeat((rest / value) as usize);
                rest %= value;
            }
        }
        _ => return number.to_string(),
    }
    if matches!(style, "A" | "I") { letters.to_uppercase() } else { letters }
}

/// The formatting of a run of text that bears on its meaning.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunFormat {
    pub bold: bool,
    pub italic: bool,
    pub struck: bool,
    pub hidden: bool,
    pub highlighted: bool,
    /// White on the white page.
    pub white: bool,
    pub capitals: bool,
    /// In points, if it is known.
    pub size: Option<f32>,
    /// Superscript or subscript.
    pub position: Option<Style>,
    /// Set only for a font that draws symbols in place of letters.
    symbol_font: Option<String>,
}

impl RunFormat {
    pub fn set_font(&mut self, font: &str) {
        let font = font.to_lowercase();
        let is_symbolic = font.starts_with("wingdings") || matches!(font.as_str(), "webdings" | "marlett" | "symbol");
        self.symbol_font = is_symbolic.then_some(font);
    }

    /// Takes the names that Word and Excel use.
    pub fn set_position(&mut self, name: &str) {
        self.position = match name {
            "superscript" => Some(Style::Superscript),
            "subscript" => Some(Style::Subscript),
            _ => None,
        };
    }

    /// Appends a run, as a link if it has an address. `last_size` is that of the run before it.
    pub fn push(&self, content: &str, address: Option<&str>, last_size: &mut Option<f32>, out: &mut Vec<Node>) {
        let sizes = std::mem::replace(last_size, self.size).zip(self.size);
        // Small cents must not join their dollars.
        if sizes.is_some_and(|(a, b)| a.min(b) < a.max(b) * 0.8)
            && content.starts_with(char::is_numeric)
            && !out.is_empty()
        {
            out.push(Node::Edge);
        }
        let run = self.apply(content);
        match address {
            Some(address) => push_run(out, link(address, vec![run])),
            None if self.capitals => with_spaces_of(content, run).for_each(|node| push_run(out, node)),
            None => push_run(out, run),
        }
    }

    pub fn apply(&self, content: &str) -> Node {
        let mut node = match &self.symbol_font {
            Some(font) => text(content.chars().map(|letter| symbol(font, letter)).collect::<String>()),
            None => text(content),
        };
        let styles = [(self.struck, Style::Struck), (self.italic, Style::Italic), (self.bold, Style::Bold)];
        for style in self.position.into_iter().chain(styles.into_iter().filter_map(|(on, style)| on.then_some(style))) {
            node = Node::Styled(style, vec![node]);
        }
        if let Some(label) = self.capitals.then(|| TextTransform::Uppercase.label(content)).flatten() {
            node = note(label, vec![node]);
        }
        let notes = [(self.highlighted, "highlighted"), (self.white, "white text"), (self.hidden, "hidden")];
        for (_, label) in notes.iter().filter(|(on, _)| *on) {
            node = note(*label, vec![node]);
        }
        node
    }
}

/// What a symbol font draws for `letter`. A tick is stored as `ü` in one font and as `P` in another.
fn symbol(font: &str, letter: char) -> String {
    // Word stores these either as Latin-1 or moved up to U+F000.
    let code = match u32::from(letter) {
        code @ (0x21..=0xFF | 0xF021..=0xF0FF) => char::from((code & 0xFF) as u8),
        0xF020 => return " ".into(),
        _ => return letter.into(),
    };
    let (stored, drawn) = match font {
        "wingdings" => ("üûþýxo¨qnl§¡JKLàèßáâéê«CD", "✓✗☑☒☒☐☐☐■●▪○☺😐☹→→←↑↓↑↓★👍👎"),
        "wingdings 2" => ("POQRST£", "✓✗☒☑☒☒☐"),
        "webdings" | "marlett" => ("ar", "✓✗"),
        "symbol" if code.is_ascii_digit() || "!#%&()+,./:;<=>?[]_{|}°±".contains(code) => return code.into(),
        "symbol" => {
            ("abcdefghiklmnopqrstuwxyzDFGLPQSWXY-£³¹»´¸¥®¬·Öå", "αβχδεφγηικλμνοπθρστυωξψζΔΦΓΛΠΘΣΩΞΨ−≤≥≠≈×÷∞→←•√∑")
        }
        _ => ("", ""),
    };
    match stored.chars().zip(drawn.chars()).find(|(stored, _)| *stored == code) {
        Some((_, drawn)) => drawn.into(),
        None => format!("({font} symbol {:02X})", u32::from(code)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counters_are_written_in_each_style() {
        let written = [(28, "a"), (26, "A"), (1994, "I"), (4, "i"), (0, "a"), (7, "1")].map(|(n, s)| counter(n, s));
        assert_eq!(written, ["ab", "Z", "MCMXCIV", "iv", "0", "7"]);
    }

    #[test]
    fn a_symbol_font_s_letters_read_as_what_they_draw() {
        let drawn =
            [("wingdings", 'ü'), ("wingdings", '\u{f0fb}'), ("symbol", 'm'), ("symbol", 'å'), ("webdings", 'Z')];
        assert_eq!(drawn.map(|(font, letter)| symbol(font, letter)), ["✓", "✗", "μ", "∑", "(webdings symbol 5A)"]);
    }
}
