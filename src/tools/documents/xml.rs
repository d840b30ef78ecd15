//! XML as small trees: a whole part of an office file, or one row at a time from a long one.
//!
//! Names are matched without their namespace, so the Strict and Transitional flavours of Office files read alike.

use std::io::BufRead;
use std::str::FromStr;

use quick_xml::XmlVersion;
use quick_xml::events::{BytesStart, Event};

use super::Unreadable;
use super::converter::damaged;

/// The readers recurse, and real documents stay under 50.
const MAX_DEPTH: usize = 200;

/// An element, or with an empty name a run of text.
#[derive(Debug, Default)]
pub struct XmlNode {
    pub name: String,
    attributes: Vec<(String, String)>,
    pub children: Vec<XmlNode>,
    text: String,
}

impl XmlNode {
    pub fn attr(&self, name: &str) -> Option<&str> {
        let found = self.attributes.iter().find(|(key, _)| key.rsplit(':').next() == Some(name));
        found.map(|(_, value)| value.as_str())
    }

    /// The `r:id` attribute, which can stand beside a plain `id`.
    pub fn relationship(&self) -> Option<&str> {
        self.attributes.iter().find(|(key, _)| key.ends_with(":id")).map(|(_, value)| value.as_str())
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Option<T> {
        self.attr(name)?.trim().parse().ok()
    }

    pub fn is_true(&self, name: &str) -> bool {
        matches!(self.attr(name), Some("1" | "true" | "on"))
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    /// The first element at a path of children, such as `pPr/numPr`.
    pub fn at(&self, path: &str) -> Option<&Self> {
        path.split('/').try_fold(self, |node, name| node.children.iter().find(|child| child.name == name))
    }

    /// The `val` attribute of the element at `path`.
    pub fn val(&self, path: &str) -> Option<&str> {
        self.at(path)?.attr("val")
    }

    /// A property such as `<b/>`, which is on unless its value says otherwise.
    pub fn toggle(&self, path: &str) -> Option<bool> {
        Some(!matches!(self.at(path)?.attr("val"), Some("0" | "false" | "off" | "none")))
    }

    /// This node and all below it, in document order.
    pub fn descendants(&self) -> impl Iterator<Item = &Self> {
        let mut stack = vec![self];
        std::iter::from_fn(move || stack.pop().inspect(|node| stack.extend(node.children.iter().rev())))
    }

    pub fn find(&self, name: &str) -> Option<&Self> {
        self.descendants().find(|node| node.name == name)
    }

    pub fn text(&self) -> String {
        self.descendants().map(|node| node.text.as_str()).collect()
    }

    fn push_text(&mut self, text: &str) {
        match self.children.last_mut() {
            Some(last) if last.name.is_empty() => last.text.push_str(text),
            _ => self.children.push(Self { text: text.into(), ..Self::default() }),
        }
    }
}

pub struct XmlStream<'a> {
    reader: quick_xml::Reader<&'a mut dyn BufRead>,
    buffer: Vec<u8>,
}

impl<'a> XmlStream<'a> {
    pub fn new(input: &'a mut dyn BufRead) -> Self {
        let mut reader = quick_xml::Reader::from_reader(input);
        reader.config_mut().expand_empty_elements = true;
        Self { reader, buffer: Vec::new() }
    }

    /// The next start tag, at any depth, without its content.
    pub fn next_start(&mut self) -> Result<Option<XmlNode>, Unreadable> {
        loop {
            self.buffer.clear();
            match self.reader.read_event_into(&mut self.buffer).map_err(damaged)? {
                Event::Start(tag) => return Ok(Some(element(&tag))),
                Event::Eof => return Ok(None),
                _ => {}
            }
        }
    }

    /// Reads the content of the element that [`Self::next_start`] has just returned.
    pub fn complete(&mut self, mut current: XmlNode) -> Result<XmlNode, Unreadable> {
        let mut parents = Vec::new();
        loop {
            self.buffer.clear();
            match self.reader.read_event_into(&mut self.buffer).map_err(damaged)? {
                Event::Start(_) if parents.len() == MAX_DEPTH => {
                    return Err(Unreadable(format!("The file is nested more than {MAX_DEPTH} elements deep.")));
                }
                Event::Start(tag) => parents.push(std::mem::replace(&mut current, element(&tag))),
                Event::End(_) => {
                    let Some(parent) = parents.pop() else { return Ok(current) };
                    let child = std::mem::replace(&mut current, parent);
                    current.children.push(child);
                }
                Event::Text(text) => current.push_text(&text.xml10_content()),
                Event::CData(text) => current.push_text(&text),
                Event::GeneralRef(name) => {
                    let entity = format!("&{};", &*name);
                    current.push_text(&quick_xml::escape::unescape(&entity).unwrap_or(entity.as_str().into()));
                }
                Event::Eof => return Err(damaged(format!("<{}> is never closed", current.name))),
                _ => {}
            }
        }
    }

    /// Passes over the content of the element that [`Self::next_start`] has just returned.
    pub fn skip(&mut self) -> Result<(), Unreadable> {
        let mut depth = 1;
        while depth > 0 {
            self.buffer.clear();
            match self.reader.read_event_into(&mut self.buffer).map_err(damaged)? {
                Event::Start(_) => depth += 1,
                Event::End(_) => depth -= 1,
                Event::Eof => return Err(damaged("an element is never closed")),
                _ => {}
            }
        }
        Ok(())
    }

    /// Jumps to just after `end` without parsing, which is many times faster over a million rows.
    pub fn jump_past(&mut self, end: &str) -> Result<(), Unreadable> {
        self.reader.config_mut().check_end_names = false;
        let (input, mut window) = (self.reader.get_mut(), Vec::new());
        loop {
            // The last bytes of the previous chunk are kept, since `end` may lie across two.
            window.drain(..window.len().saturating_sub(end.len()));
            let kept = window.len();
            window.extend_from_slice(input.fill_buf().map_err(damaged)?);
            let found = memchr::memmem::find(&window, end.as_bytes());
            input.consume(found.map_or(window.len(), |start| start + end.len()) - kept);
            if found.is_some() || window.len() == kept {
                return Ok(());
            }
        }
    }
}

/// The children of a document's root, each parsed only when it is asked for.
#[derive(Default)]
pub struct XmlList {
    xml: Vec<u8>,
    starts: Vec<usize>,
}

impl XmlList {
    pub fn new(mut xml: Vec<u8>) -> Result<Self, Unreadable> {
        // The reader's positions do not count a byte-order mark.
        xml.drain(..if xml.starts_with(b"\xEF\xBB\xBF") { 3 } else { 0 });
        let (mut reader, mut starts, mut depth) = (quick_xml::Reader::from_reader(&xml[..]), Vec::new(), 0);
        loop {
            let start = reader.buffer_position() as usize;
            let event = reader.read_event().map_err(damaged)?;
            starts.extend((depth == 1 && matches!(event, Event::Start(_) | Event::Empty(_))).then_some(start));
            match event {
                Event::Start(_) => depth += 1,
                Event::End(_) => depth -= 1,
                Event::Eof if depth > 0 => return Err(damaged("an element is never closed")),
                Event::Eof => return Ok(Self { xml, starts }),
                _ => {}
            }
        }
    }

    pub fn get(&self, index: usize) -> Option<XmlNode> {
        let mut rest = &self.xml[*self.starts.get(index)?..];
        let mut stream = XmlStream::new(&mut rest);
        let start = stream.next_start().ok()??;
        stream.complete(start).ok()
    }
}

fn element(tag: &BytesStart) -> XmlNode {
    let mut attributes = tag.attributes();
    let attributes = attributes.with_checks(false).flatten().filter_map(|attribute| {
        let value = attribute.normalized_value(XmlVersion::Implicit1_0).ok()?.into_owned();
        Some((attribute.key.0.to_owned(), value))
    });
    XmlNode { name: tag.local_name().into_inner().into(), attributes: attributes.collect(), ..XmlNode::default() }
}

#[cfg(test)]
mod tests {
    use std::io::BufReader;

    use super::*;

    #[test]
    fn a_jump_finds_its_end_wherever_the_chunks_are_cut() {
        for capacity in 1..40 {
            let xml = "<s><data><row>1</row><row/></data><merge ref='A1'>a &amp; b&#33;</merge></s>";
            let mut input = BufReader::with_capacity(capacity, xml.as_bytes());
            let mut stream = XmlStream::new(&mut input);
            while stream.next_start().unwrap().unwrap().name != "row" {}
            stream.jump_past("data>").unwrap();
            let merge = stream.next_start().unwrap().unwrap();
            assert_eq!(merge.attr("ref"), Some("A1"));
            assert_eq!(stream.complete(merge).unwrap().text(), "a & b!");
            assert!(stream.next_start().unwrap().is_none());
        }
    }
}
