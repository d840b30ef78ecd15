//! Emails, as EML or as Outlook's MSG: the headers that a mail program shows, the body, and the attachments.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use mail_parser::decoders::base64::base64_decode;
use mail_parser::decoders::quoted_printable::quoted_printable_decode;
use mail_parser::{Address, Encoding, Message, MessageParser, MessagePart, MimeHeaders, PartType};
use msg_parser::{Outlook, Person};
use serde::{Deserialize, Serialize};

use super::converter::{Converted, damaged};
use super::{SourceFile, Unreadable, web};
use crate::session::text::decode;
use crate::view;

/// How deep messages attached to messages are opened.
const MAX_NESTING: usize = 10;

#[derive(Serialize, Deserialize)]
pub struct MailAttachment {
    name: String,
    media_type: String,
    base64: String,
}

impl MailAttachment {
    pub fn into_file(self) -> SourceFile {
        let bytes = BASE64_STANDARD.decode(self.base64).unwrap_or_default().into();
        SourceFile { bytes, name: self.name, media_type: self.media_type.parse().ok(), url: None }
    }
}

/// Whether `bytes` start with the headers of a message that a mail program saved.
pub fn has_mail_headers(bytes: &[u8]) -> bool {
    let lines = without_preamble(&bytes[..bytes.len().min(64 << 10)]).split(|&byte| byte == b'\n');
    let lines = lines.take_while(|line| !line.trim_ascii().is_empty()).filter(|line| !line[0].is_ascii_whitespace());
    let names = lines.map_while(|line| Some(&line[..line.iter().position(|&byte| byte == b':')?]));
    let names: Vec<_> = names.take_while(|name| name.iter().all(u8::is_ascii_graphic)).collect();
    let has = |wanted: &str| names.iter().any(|name| name.eq_ignore_ascii_case(wanted.as_bytes()));
    has("from") && ["mime-version", "message-id", "received", "content-type"].into_iter().any(has)
}

fn without_preamble(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes).trim_ascii_start()
}

pub fn eml(bytes: &[u8]) -> Result<Converted, Unreadable> {
    let message =
        MessageParser::default().parse(without_preamble(bytes)).ok_or_else(|| damaged("it has no headers"))?;
    let mut mail = MailText::default();
    mail.mime_message(&message, 0);
    Ok(mail.finish())
}

pub fn outlook(bytes: &[u8]) -> Result<Converted, Unreadable> {
    let mut mail = MailText::default();
    mail.outlook_message(&Outlook::from_slice(bytes).map_err(damaged)?, 0);
    Ok(mail.finish())
}

#[derive(Default)]
struct MailText {
    text: String,
    /// Those of attached messages too, so that one number names each.
    attachments: Vec<MailAttachment>,
}

impl MailText {
    fn finish(self) -> Converted {
        Converted { text: self.text.trim_end().into(), is_whole: true, attachments: self.attachments, ..<_>::default() }
    }

    fn mime_message(&mut self, message: &Message, depth: usize) {
        let people = |list: Option<&Address>| {
            let mailboxes = list.into_iter().flat_map(|list| list.iter());
            let people = mailboxes.map(|mailbox| person(mailbox.name().unwrap_or(""), mailbox.address().unwrap_or("")));
            people.collect::<Vec<_>>().join(", ")
        };
        self.headers([
            ("From", people(message.from())),
            ("Reply-To", people(message.reply_to())),
            ("To", people(message.to())),
            ("Cc", people(message.cc())),
            ("Bcc", people(message.bcc())),
            ("Date", message.date().map(|date| date.to_rfc3339()).unwrap_or_default()),
            ("Subject", message.subject().unwrap_or_default().into()),
        ]);
        // The HTML version is the one that people see, and only it can strike or hide text.
        for part in message.html_bodies() {
            if let Some(content) = part.text_contents().filter(|_| part.is_text()) {
                // The parser takes a text without a charset for UTF-8.
                let sent = as_sent(message, part).filter(|_| charset(part).is_none());
                let content = sent.as_deref().map_or(content.into(), |sent| decode(sent, None));
                self.body(&content, matches!(part.body, PartType::Html(_)));
            }
        }
        for part in message.attachments() {
            if let Some(nested) = part.message().filter(|_| depth < MAX_NESTING) {
                self.nested(|mail| mail.mime_message(nested, depth + 1));
                continue;
            }
            let media_type = part
                .content_type()
                .map_or(String::new(), |kind| format!("{}/{}", kind.ctype(), kind.subtype().unwrap_or("plain")));
            // The parser turns text into UTF-8, but an attachment is saved as it was sent.
            let sent = part.is_text().then(|| as_sent(message, part)).flatten();
            let charset = if sent.is_some() { charset(part) } else { part.is_text().then_some("utf-8") };
            let media_type = charset.into_iter().fold(media_type, |kind, charset| format!("{kind}; charset={charset}"));
            self.attach(
                part.attachment_name().unwrap_or_default(),
                &media_type,
                sent.as_deref().unwrap_or(part.contents()),
            );
        }
    }

    fn outlook_message(&mut self, message: &Outlook, depth: usize) {
        let people =
            |list: &[Person]| list.iter().map(|one| person(&one.name, &one.email)).collect::<Vec<_>>().join(", ");
        let dates = [&message.headers.date, &message.client_submit_time, &message.message_delivery_time];
        self.headers([
            ("From", person(&message.sender.name, &message.sender.email)),
            ("To", people(&message.to)),
            ("Cc", people(&message.cc)),
            ("Bcc", people(&message.bcc)),
            ("Date", dates.into_iter().find(|date| !date.is_empty()).cloned().unwrap_or_default()),
            ("Subject", message.subject.clone()),
        ]);
        let rtf = message.rtf_decompressed().unwrap_or_default();
        let has = |sign: &&str| memchr::memmem::find(&rtf, sign.as_bytes()).is_some();
        let has_marks = ["\\strike", "\\super", "line-through", "<del", "<s>", "<sup"].iter().any(has);
        let is_html = !message.html.is_empty();
        self.body(if is_html { &message.html } else { &message.body }, is_html);
        // The library garbles HTML that it takes out of RTF, so the plain version is used.
        if !is_html && (has_marks || message.body.is_empty() && !rtf.is_empty()) {
            self.text
                .push_str("{the formatted body, in RTF, was not read; it may strike or raise some of this text}\n");
        }
        for attachment in &message.attachments {
            if let Some(Ok(nested)) = attachment.as_message().filter(|_| depth < MAX_NESTING) {
                self.nested(|mail| mail.outlook_message(&nested, depth + 1));
                continue;
            }
            let names = [&attachment.long_file_name, &attachment.file_name, &attachment.display_name];
            let name = names.into_iter().find(|name| !name.is_empty()).map_or("", String::as_str);
            self.attach(name, &attachment.mime_tag, &attachment.payload_bytes);
        }
    }

    fn headers(&mut self, headers: impl IntoIterator<Item = (&'static str, String)>) {
        for (name, value) in headers.into_iter().filter(|(_, value)| !value.is_empty()) {
            _ = writeln!(self.text, "{name}: {}", value.replace(['\r', '\n'], " "));
        }
    }

    fn body(&mut self, content: &str, is_html: bool) {
        let content = match url::Url::parse("about:blank") {
            // Nothing is loaded for a message, since that would tell its sender that it was read.
            Ok(url) if is_html => view::render(&web::fragment(content, false, url, &|_| None)),
            _ => content.replace("\r\n", "\n"),
        };
        _ = writeln!(self.text, "\n{}", content.trim_end());
    }

    fn nested(&mut self, write: impl FnOnce(&mut Self)) {
        self.text.push_str("{attached message}\n");
        write(self);
        self.text.push_str("{end of attached message}\n");
    }

    fn attach(&mut self, name: &str, media_type: &str, bytes: &[u8]) {
        let name = if name.is_empty() { media_type } else { name }.replace(['\r', '\n'], " ");
        _ = writeln!(self.text, "{{attachment {}: {name}, {} bytes}}", self.attachments.len() + 1, bytes.len());
        self.attachments.push(MailAttachment {
            name,
            media_type: media_type.into(),
            base64: BASE64_STANDARD.encode(bytes),
        });
    }
}

/// A part's bytes without their transfer encoding.
fn as_sent(message: &Message, part: &MessagePart) -> Option<Vec<u8>> {
    let raw = message.raw_message.get(part.offset_body as usize..part.offset_end as usize)?;
    match part.encoding {
        Encoding::None => Some(raw.into()),
        Encoding::QuotedPrintable => quoted_printable_decode(raw),
        Encoding::Base64 => base64_decode(raw),
    }
}

fn charset<'a>(part: &'a MessagePart) -> Option<&'a str> {
    part.content_type()?.attribute("charset")
}

fn person(name: &str, address: &str) -> String {
    if name.is_empty() || address.is_empty() || name == address {
        return if name.is_empty() { address } else { name }.into();
    }
    format!("{name} <{address}>")
}
