//! Web and mail addresses, which match only as a whole.

use std::ops::Range;

use percent_encoding::percent_decode_str;
use url::Url;

use super::key::{Key, Kind};
use super::tokens::next_char;

const MAX_BYTES: usize = 4096;

/// The key of a field that is one address.
pub fn key(text: &str) -> Option<Key> {
    let has_scheme = ["http://", "https://", "www.", "mailto:"].iter().any(|start| starts_with(text, start));
    let is_mail = text.split_once('@').is_some_and(|(name, host)| !name.is_empty() && host.contains('.'));
    ((has_scheme || is_mail) && !text.contains(char::is_whitespace)).then(|| normalised(text))
}

fn starts_with(text: &str, start: &str) -> bool {
    text.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start))
}

/// Leaves out the scheme, `www.` and a last slash, which people add and drop freely.
fn normalised(address: &str) -> Key {
    let mut address = percent_decode_str(address).decode_utf8_lossy();
    if address.contains(char::is_uppercase) {
        address = address.to_lowercase().into();
    }
    let starts = ["https://", "http://", "mailto:", "//", "www."];
    let bare = starts.iter().fold(&*address, |rest, start| rest.strip_prefix(start).unwrap_or(rest));
    Key::new(Kind::Address).with_text(bare.trim_end_matches('/'))
}

/// Gives each address in `text` with its bytes. Links that are relative to `base` come out whole.
pub fn read(text: &str, base: Option<&str>, found: &mut impl FnMut(Key, Range<usize>)) {
    let base = base.and_then(|base| Url::parse(base).ok());
    let (mut word, mut start, mut at, mut depth) = (String::new(), 0, 0, 0);
    loop {
        let next = next_char(&text[at..]);
        let ends = next.is_none_or(|(letter, _)| match letter {
            '(' if word.contains('/') => {
                depth += 1;
                false
            }
            ')' if depth > 0 => {
                depth -= 1;
                false
            }
            '"' | '<' | '>' | '(' | ')' | '[' | ']' | '{' | '}' | '|' | '`' | '*' | '“' | '”' | '«' | '»' => true,
            '\u{3000}'..='\u{303f}' | '\u{ff01}'..='\u{ff20}' => true,
            _ => letter.is_whitespace() || word.len() > MAX_BYTES,
        });
        if ends {
            let is_link = text[..start].ends_with("](") || text[..start].ends_with("=\"");
            if word.contains(['.', '/']) || is_link {
                variants(&word, is_link, base.as_ref(), &mut |key| found(key, start..at));
            }
            word.clear();
        }
        let Some((letter, len)) = next else { return };
        at += len;
        if ends {
            (start, depth) = (at, 0);
        } else {
            word.push(letter);
        }
    }
}

fn variants(word: &str, is_link: bool, base: Option<&Url>, found: &mut impl FnMut(Key)) {
    let mut give = |address: &str| {
        let address = address.trim_start_matches('\'');
        let trimmed = address.trim_end_matches(['.', ',', ';', ':', '!', '?', '\'']);
        let page = trimmed.split_once(['#', '?']).filter(|(page, _)| page.contains('@')).map(|(page, _)| page);
        let unmarked = trimmed.split_once('#').map(|(page, _)| page);
        for address in [Some(trimmed), (trimmed != address).then_some(address), page, unmarked].into_iter().flatten() {
            found(normalised(address));
            let is_relative = (is_link || address.contains('/')) && !address.contains("://");
            if let Some(whole) = base.filter(|_| is_relative).and_then(|base| base.join(address).ok()) {
                found(normalised(whole.as_str()));
            }
        }
    };
    give(word);
    if word.contains([',', ';']) {
        word.split([',', ';']).for_each(&mut give);
    }
    // As in `url=https://…` and `Mail:jo@…`.
    let labelled =
        word.find("http").or_else(|| word.find([':', '=']).map(|mark| mark + 1).filter(|_| word.contains('@')));
    if let Some(start) = labelled.filter(|start| *start > 0) {
        give(&word[start..]);
    }
}
