//! The blocks that a notice becomes.

use serde_json::{Value, json};
use url::Url;

use crate::relay::markdown::Flavor;
use crate::relay::notice::{Notice, NoticeKind};
use crate::session::text::excerpt;

const FENCE: &str = "```";
/// Leaves room in Slack's 3,000 for the fences around a piece of code.
const MAX_SECTION_BYTES: usize = 2990;
const MAX_SECTIONS: usize = 10;
const MAX_BUTTONS: usize = 25;
const MAX_LABEL_CHARS: usize = 70;

/// The fields that name a thread, or a channel if the address has no path.
pub fn place(thread: &Url) -> Value {
    let mut place = json!({"channel": thread.host_str().map(str::to_uppercase)});
    if let Some(parent) = Some(thread.path().trim_matches('/')).filter(|path| !path.is_empty()) {
        place["thread_ts"] = parent.into();
    }
    place
}

fn mrkdwn(text: &str) -> Value {
    // Without `verbatim`, Slack makes mentions of @here and #channel.
    json!({"type": "mrkdwn", "text": text, "verbatim": true})
}

pub fn footnote(text: &str) -> Value {
    json!({"type": "context", "elements": [mrkdwn(text)]})
}

/// Pieces that each fit a section, cut between lines, else between words, and never inside a link or an entity that
/// would fit. Code that is cut stays code on both sides.
fn sections(mut text: &str) -> impl Iterator<Item = String> {
    let mut is_code = false;
    std::iter::from_fn(move || {
        let mut fits = &text[..text.floor_char_boundary(MAX_SECTION_BYTES)];
        if fits.len() < text.len() {
            fits = &fits[..fits.rfind('\n').or_else(|| fits.rfind(' ')).map_or(fits.len(), |at| at + 1)];
            for (open, close) in [('<', '>'), ('&', ';')] {
                fits =
                    &fits[..fits.rfind(open).filter(|&at| at > 0 && !fits[at..].contains(close)).unwrap_or(fits.len())];
            }
        }
        text = &text[fits.len()..];
        let opening = if is_code { FENCE } else { "" };
        is_code ^= fits.lines().filter(|line| *line == FENCE).count() % 2 == 1;
        (!fits.is_empty()).then(|| format!("{opening}{fits}{}", if is_code { FENCE } else { "" }))
    })
    .filter(|piece| !piece.trim().is_empty())
}

/// `mark` becomes the id of the first block, by which the message can be found again.
pub fn message(thread: &Url, mark: &str, notice: &Notice, note: Option<String>) -> Value {
    let text = notice.render(Flavor::Slack);
    let mut pieces = sections(&text);
    let mut blocks: Vec<_> =
        pieces.by_ref().take(MAX_SECTIONS).map(|it| json!({"type": "section", "text": mrkdwn(&it)})).collect();
    let label = if pieces.next().is_some() { "The rest is in Errand" } else { "Open in Errand" };
    // A button names its session, which need not be the thread's: any session's callback may be a channel.
    let session = notice.turn.as_ref().map(|turn| &turn.session_id);
    let button = |(index, (label, action)): (usize, &(String, _))| {
        let label = if label.trim().is_empty() { "(blank)".into() } else { excerpt(label, MAX_LABEL_CHARS) };
        let (text, value) = (json!({"type": "plain_text", "text": label}), json!([session, action]).to_string());
        json!({"type": "button", "action_id": index.to_string(), "text": text, "value": value})
    };
    let buttons: Vec<_> = notice.buttons.iter().take(MAX_BUTTONS).enumerate().map(button).collect();
    blocks.extend(note.map(|note| footnote(&Flavor::Slack.text(&note, false))));
    blocks.extend((!buttons.is_empty()).then(|| json!({"type": "actions", "elements": buttons})));
    blocks.extend(notice.link.as_ref().map(|link| footnote(&format!("<{link}|{label}>"))));
    if let Some(first) = blocks.first_mut() {
        first["block_id"] = mark.into();
    }
    let mut message = place(thread);
    // What a notification shows. Slack parses it more freely than blocks, so it holds nothing of the model's.
    message["text"] = match notice.kind {
        NoticeKind::Working => "Errand is working.",
        NoticeKind::Asking => "Errand needs an answer.",
        NoticeKind::Result => "Errand has finished.",
        NoticeKind::Failure => "Errand could not finish.",
    }
    .into();
    (message["blocks"], message["unfurl_links"], message["unfurl_media"]) = (blocks.into(), false.into(), false.into());
    message
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_text_is_cut_between_lines_and_none_is_lost() {
        let text = format!("{}\n{}\nend", "a".repeat(2000), "東".repeat(1500));
        let pieces: Vec<_> = sections(&text).collect();
        assert_eq!(pieces.iter().map(String::len).collect::<Vec<_>>(), [2001, 2988, 1516]);
        assert_eq!(pieces.concat(), text);
    }

    #[test]
    fn code_links_and_entities_outlive_a_cut() {
        let code = format!("```\n{}```", "a *b*\n".repeat(600));
        assert!(sections(&code).all(|piece| piece.starts_with(FENCE) && piece.ends_with(FENCE) && piece.len() <= 3000));
        for whole in ["&amp;", "<https://a.example|a b>"] {
            let text = whole.repeat(700);
            assert!(
                sections(&format!("x{text}")).all(|piece| piece.trim_start_matches('x').replace(whole, "").is_empty())
            );
        }
    }
}
