//! Turns a tree of what a page or a document shows into compact text for a model, or into JSON rows.
//!
//! The browser and the document readers build the tree. Every marker in the text is written here, so a page reads
//! the same however it was loaded.

mod changes;
mod controls;
mod icon;
mod parts;
mod table;
mod text;
mod tree;
mod writer;

pub use changes::changes;
pub use icon::{is_icon, is_symbols};
pub use parts::{PART_BYTES, parts};
pub use table::{json_rows, tables};
pub use text::{render, render_line};
pub use tree::{Cell, Control, Node, Region, Row, Style};
