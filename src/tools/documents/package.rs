//! The ZIP archive of XML parts that an Office, OpenDocument or EPUB file is.

use std::collections::HashMap;
use std::io::{BufReader, Cursor, Read};

use indexmap::IndexMap;
use percent_encoding::percent_decode_str;
use zip::ZipArchive;

use super::Unreadable;
use super::converter::damaged;
use super::xml::{XmlNode, XmlStream};

pub struct Package<'a> {
    archive: ZipArchive<Cursor<&'a [u8]>>,
    /// By name in lower case: writers disagree on case and on the direction of slashes.
    entries: HashMap<String, usize>,
}

/// What one part refers to, by relationship id: the kind, such as `comments`, and the part's path or a web address.
#[derive(Default)]
pub struct Relationships(IndexMap<String, (String, String)>);

impl Relationships {
    pub fn target(&self, id: Option<&str>) -> Option<&str> {
        self.0.get(id?).map(|(_, target)| target.as_str())
    }

    pub fn of_kind<'a>(&'a self, wanted: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.values().filter(move |(kind, _)| kind == wanted).map(|(_, target)| target.as_str())
    }
}

impl<'a> Package<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self, Unreadable> {
        let archive = ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
        let entry = |index| Some((archive.name_for_index(index)?.ok()?.to_lowercase().replace('\\', "/"), index));
        Ok(Self { entries: (0..archive.len()).filter_map(entry).collect(), archive })
    }

    pub fn has(&self, path: &str) -> bool {
        self.entries.contains_key(&path.to_lowercase())
    }

    fn with_entry<T>(
        &self,
        path: &str,
        read: impl FnOnce(&mut dyn Read) -> Result<T, Unreadable>,
    ) -> Result<T, Unreadable> {
        let index = self.entries.get(&path.to_lowercase()).ok_or_else(|| damaged(format!("{path} is missing")))?;
        read(&mut self.archive.clone().by_index(*index).map_err(damaged)?)
    }

    pub fn bytes(&self, path: &str) -> Result<Vec<u8>, Unreadable> {
        let mut bytes = Vec::new();
        self.with_entry(path, |entry| entry.read_to_end(&mut bytes).map_err(damaged))?;
        Ok(bytes)
    }

    pub fn stream<T>(
        &self,
        path: &str,
        read: impl FnOnce(&mut XmlStream) -> Result<T, Unreadable>,
    ) -> Result<T, Unreadable> {
        self.with_entry(path, |entry| read(&mut XmlStream::new(&mut BufReader::with_capacity(64 << 10, entry))))
    }

    pub fn xml(&self, path: &str) -> Result<XmlNode, Unreadable> {
        self.stream(path, |stream| {
            let root = stream.next_start()?.ok_or_else(|| damaged(format!("{path} is empty")))?;
            stream.complete(root)
        })
    }

    /// The first related part of this kind, or an empty node if there is none.
    pub fn related(&self, relationships: &Relationships, kind: &str) -> Result<XmlNode, Unreadable> {
        relationships.of_kind(kind).find(|path| self.has(path)).map_or(Ok(XmlNode::default()), |path| self.xml(path))
    }

    /// The relationships of the part at `path`, or of the package itself if that is empty.
    pub fn relationships(&self, path: &str) -> Result<Relationships, Unreadable> {
        let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        let list = format!("{folder}_rels/{name}.rels");
        if !self.has(&list) {
            return Ok(Relationships::default());
        }
        let entry = |node: &XmlNode| {
            let (kind, target) = (node.attr("Type")?.rsplit('/').next()?, node.attr("Target")?);
            let target = if node.attr("TargetMode") == Some("External") { target.into() } else { join(path, target) };
            Some((node.attr("Id")?.into(), (kind.into(), target)))
        };
        Ok(Relationships(self.xml(&list)?.children.iter().filter_map(entry).collect()))
    }
}

/// The path that `reference` names when it stands in the part at `base`.
pub fn join(base: &str, reference: &str) -> String {
    let reference = percent_decode_str(reference).decode_utf8_lossy().replace('\\', "/");
    let mut path: Vec<_> = if reference.starts_with('/') { Vec::new() } else { base.split('/').collect() };
    path.pop();
    for name in reference.split('/') {
        match name {
            "" | "." => {}
            ".." => drop(path.pop()),
            name => path.push(name),
        }
    }
    path.join("/")
}
