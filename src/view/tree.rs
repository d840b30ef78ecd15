//! What a person sees of a page or a document, without its layout.

#[derive(Debug, Clone, PartialEq)]
pub enum Node {
    /// White space is collapsed when it is rendered.
    Text(String),
    /// Text that is only ticks, stars or dots, and the name of its colour.
    Symbols(String, String),
    /// Where the size, border or background of a line's text changes, so that digits on either side are two numbers.
    Edge,
    /// Ends the line.
    Break,
    /// On lines of its own.
    Block(Vec<Node>),
    /// On the same line as its neighbours, with a space on each side.
    Spaced(Vec<Node>),
    Heading(u8, Vec<Node>),
    /// A list item and its marker, such as `-` or `3.`. The marker may be empty.
    Item(String, Vec<Node>),
    /// Text whose white space matters.
    Pre(String),
    Styled(Style, Vec<Node>),
    /// A label of ours, such as `hidden` or `comment`, and the content that it applies to, if any.
    Note(String, Vec<Node>),
    /// A picture's description.
    Image(String),
    /// Words that may name an icon: classes, a sprite's id or a file name. `color:green` gives its colour, and
    /// `shape:…` tells drawings without a name apart.
    Icon(String),
    Control(Box<Control>),
    Table(Vec<Row>),
    Region(Region, Vec<Node>),
    /// Hidden text that is not in the tree.
    Omitted,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Style {
    Superscript,
    Subscript,
    Struck,
    Bold,
    Italic,
}

/// In the order in which they are rendered. A frame stays where it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Region {
    Dialog,
    Main,
    Header,
    Navigation,
    Aside,
    Footer,
    Frame,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Row {
    pub cells: Vec<Cell>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Cell {
    pub children: Vec<Node>,
    pub header: bool,
    /// How many columns and rows it spans. 0 counts as 1.
    pub columns: usize,
    pub rows: usize,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Control {
    /// `link`, `button`, `textbox`, `checkbox`, `select` and so on.
    pub role: String,
    /// Its visible content, or its label's.
    pub children: Vec<Node>,
    /// Its accessible name or placeholder. It is shown if the content does not already say it.
    pub name: String,
    /// The browser's reference, or a link's address.
    pub target: String,
    /// The text in a field, or the selected options.
    pub value: Option<String>,
    /// The options that are not selected.
    pub options: Vec<String>,
    pub states: Vec<String>,
}

impl Node {
    /// The nodes directly inside this one. For a table, those of all its cells.
    pub(super) fn children(&self) -> impl Iterator<Item = &Node> {
        let (own, rows): (&[Node], &[Row]) = match self {
            Self::Block(children)
            | Self::Spaced(children)
            | Self::Heading(_, children)
            | Self::Item(_, children)
            | Self::Styled(_, children)
            | Self::Note(_, children)
            | Self::Region(_, children) => (children, &[]),
            Self::Control(control) => (&control.children, &[]),
            Self::Table(rows) => (&[], rows),
            Self::Text(_) | Self::Symbols(..) | Self::Pre(_) | Self::Image(_) | Self::Icon(_) => (&[], &[]),
            Self::Edge | Self::Break | Self::Omitted => (&[], &[]),
        };
        own.iter().chain(rows.iter().flat_map(|row| &row.cells).flat_map(|cell| &cell.children))
    }

    /// Whether this node or one inside it passes `test`.
    pub(super) fn any(&self, test: &mut impl FnMut(&Node) -> bool) -> bool {
        test(self) || self.children().any(|child| child.any(test))
    }
}

/// Whether one of `nodes`, at any depth, passes `test`.
pub(super) fn contains(nodes: &[Node], mut test: impl FnMut(&Node) -> bool) -> bool {
    nodes.iter().any(|node| node.any(&mut test))
}
