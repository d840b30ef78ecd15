//! An EPUB book: its chapters are web pages, which its spine puts in order.

use std::collections::HashMap;

use percent_encoding::percent_decode_str;
use url::Url;

use crate::session::text::decode;
use crate::tools::documents::converter::damaged;
use crate::tools::documents::nodes::{line, note};
use crate::tools::documents::package::{Package, join};
use crate::tools::documents::{Unreadable, web};
use crate::view::Node;

pub fn read(package: &Package) -> Result<Vec<Node>, Unreadable> {
    let container = package.xml("META-INF/container.xml")?;
    let path = container.find("rootfile").and_then(|root| root.attr("full-path"));
    let path = path.ok_or_else(|| damaged("it names no book"))?;
    let book = package.xml(path)?;
    let named = |name: &'static str| book.descendants().filter(move |node| node.name == name);
    let items: HashMap<_, _> = named("item").filter_map(|item| item.attr("id").zip(item.attr("href"))).collect();
    // Fonts are often listed here too, which does no harm.
    let encryption = package.xml("META-INF/encryption.xml").unwrap_or_default();
    let encrypted: Vec<_> = encryption.descendants().filter_map(|node| Some(join("", node.attr("URI")?))).collect();

    let mut nodes = Vec::new();
    for (name, label) in [("title", "Title"), ("creator", "By")] {
        nodes.extend(named(name).map(|node| line(format!("{label}: {}", node.text()))));
    }
    let load = |url: &Url| {
        let bytes = package.bytes(&percent_decode_str(url.path().get(1..)?).decode_utf8_lossy()).ok()?;
        Some(decode(&bytes, None).into_owned())
    };
    for chapter in named("itemref").filter_map(|item| items.get(item.attr("idref")?)) {
        let chapter = join(path, chapter);
        if encrypted.contains(&chapter) {
            return Err(Unreadable("This EPUB book is encrypted (DRM). Ask for a copy that is not.".into()));
        }
        let url = Url::parse(&format!("file:///{chapter}")).map_err(damaged)?;
        nodes.push(Node::Block(match load(&url) {
            Some(html) => web::fragment(&html, true, url, &load),
            None => vec![note(format!("{chapter} is missing from the book"), Vec::new())],
        }));
    }
    Ok(nodes)
}
