//! The index of what users asked.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use regex::Regex;
use rusqlite::params;
use unicode_normalization::UnicodeNormalization;

use super::{Db, Result, Session, SessionKey, Tx};
use crate::session::without_credentials;

/// A search row's id is its session's key in the high bits and its turn in these.
pub(super) const TURN_BITS: u32 = 20;
const INDEXED_BYTES: usize = 32 * 1024;
const INDEX_BATCH: i64 = 128;
const MAX_WORDS: usize = 16;
const MAX_COMPLETIONS: usize = 32;
const ACCENTS: RangeInclusive<char> = '\u{300}'..='\u{36f}';
/// Splits text into words as the index does, since it refuses a term that it would split further. Its Unicode tables are
/// older, and count the letters excluded here as combining marks.
static WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[\p{L}\p{N}--[\u19b0-\u19c9\u1cf2\u1cf3]]+").expect("a valid pattern"));
/// A run of letters of a script that has no spaces between words.
static UNSPACED: LazyLock<Regex> = LazyLock::new(|| {
    let scripts = ["Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar"];
    let class = scripts.map(|script| format!(r"\p{{scx={script}}}")).concat();
    Regex::new(&format!(r"[[{class}]&&[\p{{L}}\p{{N}}]]+")).expect("a valid pattern")
});
static SESSION_ID: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"session-([0-9a-f]{4,12})\b|^([0-9a-f]{8,12})$").expect("a valid pattern"));

/// The text less the passwords and tokens of its addresses, so that no search can tell of one.
fn without_tokens(text: &str) -> Cow<'_, str> {
    if !text.contains("://") {
        return text.into();
    }
    let word = |word: &str| if word.contains("://") { without_credentials(word.into()) } else { word.into() };
    text.split_whitespace().map(word).collect::<Vec<_>>().join(" ").into()
}

/// Writes each unspaced run as the overlapping pairs of its letters, so that any part of it can be found as words.
/// The index also needs the last letter alone, for a search by that letter. Half-width, full-width and decomposed
/// letters become the usual ones first.
fn paired(text: &str, with_last: bool) -> String {
    if text.is_ascii() {
        return text.into();
    }
    let pairs = |run: &regex::Captures| {
        let letters: Vec<char> = run[0].chars().collect();
        let last = (with_last || letters.len() == 1).then(|| &letters[letters.len() - 1..]);
        letters.windows(2).chain(last).map(|pair| format!(" {} ", String::from_iter(pair))).collect::<String>()
    };
    UNSPACED.replace_all(&String::from_iter(text.nfkc()), pairs).into_owned()
}

impl Db<'_> {
    /// The root session whose id, or the start of it, is in `text`. A sub-agent's id leads to its root.
    pub(super) fn session_named(&self, text: &str) -> Result<Option<SessionKey>> {
        let text = text.trim().to_lowercase();
        let Some(digits) = SESSION_ID.captures(&text).and_then(|id| id.get(1).or(id.get(2))) else { return Ok(None) };
        let sql = "SELECT coalesce(root_id, id) FROM sessions WHERE public_id >= ?1 AND public_id < ?1 || 'g' LIMIT 1";
        self.value(sql, [format!("session-{}", digits.as_str())])
    }

    /// Matches text in which each word of `text` begins a word. All is quoted, so nothing typed is read as syntax.
    pub(super) fn search_query(&self, text: &str) -> Result<Option<String>> {
        let text = paired(&without_tokens(text), false).replace(|c| ACCENTS.contains(&c), "");
        let words = WORD.find_iter(&text).map(|word| word.as_str()).take(MAX_WORDS);
        let clause = |word| {
            // SQLite gathers every match of a prefix before it gives the first, but reads whole words as it goes.
            let terms = self.completions(word)?;
            Ok(if terms.is_empty() { format!("\"{word}\"*") } else { format!("(\"{}\")", terms.join("\" OR \"")) })
        };
        let query = words.map(clause).collect::<Result<Vec<_>>>()?.join(" AND ");
        Ok(Some(query).filter(|query| !query.is_empty()))
    }

    /// The indexed words that begin with `word`. None if they are many, or if the index spells it otherwise.
    fn completions(&self, word: &str) -> Result<Vec<String>> {
        let (start, mut terms) = (word.to_lowercase(), Vec::new());
        while terms.len() <= MAX_COMPLETIONS {
            // With `>`, SQLite would step through every use of the last word.
            let from = terms.last().map_or(start.clone(), |last| format!("{last} "));
            match self.value::<String>("SELECT term FROM search_terms WHERE term >= ? LIMIT 1", [from])? {
                Some(term) if term.starts_with(&start) => terms.push(term),
                _ => return Ok(terms),
            }
        }
        Ok(Vec::new())
    }
}

impl Tx<'_> {
    pub fn index_text(&mut self, session: &Session, turn: u32, mut text: String) -> Result<()> {
        if session.parent.is_some() || turn >> TURN_BITS > 0 {
            return Ok(());
        }
        text.truncate(text.floor_char_boundary(INDEXED_BYTES));
        text.extend(session.profile.target_url.iter().flat_map(|url| ["\n", url]));
        let id = session.key.0 << TURN_BITS | i64::from(turn);
        self.execute("INSERT INTO unindexed (id, text) VALUES (?, ?)", params![id, text])?;
        if (session.key.0 + i64::from(turn)) % INDEX_BATCH == 0 { self.catch_up_search() } else { Ok(()) }
    }

    pub fn catch_up_search(&mut self) -> Result<()> {
        loop {
            let sql =
                "DELETE FROM unindexed WHERE id IN (SELECT id FROM unindexed ORDER BY id LIMIT ?) RETURNING id, text";
            let batch: Vec<(i64, String)> = self.all(sql, [INDEX_BATCH], |row| row.try_into())?;
            if batch.is_empty() {
                return Ok(());
            }
            for (id, text) in batch {
                self.execute(
                    "INSERT INTO search (rowid, text) VALUES (?, ?)",
                    params![id, paired(&without_tokens(&text), true)],
                )?;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_unspaced_scripts_are_paired() {
        let words = |text, with_last| paired(text, with_last).split_whitespace().collect::<Vec<_>>().join(" ");
        assert_eq!(words("Café的价格。v2", true), "Café 的价 价格 格 。v2");
        assert_eq!(words("サーバー 京", false), "サー ーバ バー 京");
    }
}
