//! What each provider accepts, as data. Projection reads these tables and never asks which provider it serves.

/// One provider's subset of JSON Schema and its budgets.
#[derive(Debug)]
pub struct Rules {
    pub(super) name: &'static str,
    /// The provider takes open objects and untyped nodes, as it does for a non-strict tool.
    pub(super) lenient: bool,
    /// `additionalProperties` may be a schema.
    pub(super) maps: bool,
    /// `prefixItems` works.
    pub(super) tuples: bool,
    pub(super) recursion: Recursion,
    pub(super) order: Order,
    /// Constraints that go out as they are. Every other one goes into a description.
    pub(super) keywords: &'static [&'static str],
    /// The numeric bounds among `keywords` work only as whole numbers on integers.
    pub(super) integer_bounds_only: bool,
    /// The largest length or item count that may be stated.
    pub(super) max_count: u64,
    pub(super) formats: &'static [&'static str],
    pub(super) patterns: Patterns,
    pub(super) boolean_enums: bool,
    /// Characters that no property name or enum value may hold.
    pub(super) banned: &'static [char],
    /// Names that the provider takes for keywords even among `properties`.
    pub(super) reserved_names: &'static [&'static str],
    /// Property names must match `[A-Za-z0-9_.-]{1,64}`.
    pub(super) plain_names: bool,
    pub(super) budgets: Budgets,
    /// The same provider's rules for the parameters of a non-strict tool.
    pub(super) tool: Option<&'static Rules>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Recursion {
    Never,
    /// A cycle must pass through a property that is not required.
    ThroughOptional,
    Free,
}

/// How property order is put to the provider.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Order {
    AsWritten,
    RequiredFirst,
    /// As written, but no item of a list ends in free text.
    ShortLast,
    /// As written, and repeated in `propertyOrdering`.
    Listed,
}

/// Which regular expressions the provider can take; each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Patterns {
    None,
    /// What a grammar converter gets right: anchored, with plain characters and classes and small repeats.
    Plain,
    /// What every engine reads alike: no look-around, back-reference, flag or Unicode class.
    Portable,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Budgets {
    pub optional: usize,
    pub unions: usize,
    pub properties: usize,
    /// Levels of nesting within one definition.
    pub depth: usize,
    pub enum_values: usize,
    /// Characters of property names, definition names and enum values together.
    pub characters: usize,
    /// Above this many values, one enum may hold only so many characters.
    pub long_enum: (usize, usize),
    /// Not a limit: from this many properties on, the provider has been seen to refuse.
    pub crowded: usize,
}

pub(super) const UNLIMITED: usize = usize::MAX;

const NO_BUDGETS: Budgets = Budgets {
    optional: UNLIMITED,
    unions: UNLIMITED,
    properties: UNLIMITED,
    // Keeps a request within the nesting that JSON parsers take.
    depth: 32,
    enum_values: UNLIMITED,
    characters: UNLIMITED,
    long_enum: (UNLIMITED, UNLIMITED),
    crowded: UNLIMITED,
};

const FORMATS: &[&str] = &["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid", "uri"];

const TOOL: Rules = Rules {
    name: "tool",
    lenient: true,
    maps: true,
    tuples: true,
    recursion: Recursion::Free,
    order: Order::AsWritten,
    keywords: &[
        "minLength",
        "maxLength",
        "minimum",
        "maximum",
        "exclusiveMinimum",
        "exclusiveMaximum",
        "multipleOf",
        "minItems",
        "maxItems",
    ],
    integer_bounds_only: false,
    max_count: u64::MAX,
    formats: FORMATS,
    patterns: Patterns::Portable,
    boolean_enums: true,
    banned: &[],
    reserved_names: &[],
    plain_names: false,
    budgets: NO_BUDGETS,
    tool: None,
};

const COMPATIBLE_TOOL: Rules = Rules {
    keywords: &["minLength", "maxLength", "minimum", "maximum", "minItems", "maxItems"],
    integer_bounds_only: true,
    // llama.cpp writes a count out as that many rules, and drops the whole grammar when they are too many.
    max_count: 256,
    formats: &["date-time", "time", "date", "uuid"],
    patterns: Patterns::Plain,
    // llama.cpp answers 400 to any `$ref` key whose value is not a string.
    reserved_names: &["$ref"],
    tuples: false,
    ..TOOL
};

const GEMINI_TOOL: Rules = Rules {
    recursion: Recursion::ThroughOptional,
    keywords: &["minimum", "maximum", "minItems", "maxItems"],
    // Large array bounds are what most often makes Gemini's grammar too big.
    max_count: 32,
    formats: &[],
    patterns: Patterns::None,
    boolean_enums: false,
    ..TOOL
};

impl Rules {
    /// Anthropic Messages, within the caps of Claude 5.5 and earlier.
    pub const ANTHROPIC: &'static Rules = &Rules {
        name: "Anthropic",
        lenient: false,
        maps: false,
        tuples: false,
        recursion: Recursion::Never,
        order: Order::RequiredFirst,
        keywords: &["minItems"],
        max_count: 1,
        patterns: Patterns::None,
        budgets: Budgets { optional: 24, unions: 16, crowded: 60, ..NO_BUDGETS },
        tool: Some(&Rules { plain_names: true, ..TOOL }),
        ..TOOL
    };

    /// Claude after 5.5 on Anthropic's own API. It may skip an optional property that it has a value for, so all are
    /// required and nullable.
    pub const LATER_CLAUDE: &'static Rules = &Rules {
        name: "Claude after 5.5",
        order: Order::ShortLast,
        budgets: Budgets { optional: 0, ..NO_BUDGETS },
        ..*Self::ANTHROPIC
    };

    /// The same through a cloud or a gateway, where the cap on unions may still hold.
    pub const HOSTED_CLAUDE: &'static Rules =
        &Rules { name: "Claude", budgets: Budgets { optional: 0, ..Self::ANTHROPIC.budgets }, ..*Self::LATER_CLAUDE };

    /// OpenAI Responses with `strict: true`.
    pub const OPENAI: &'static Rules = &Rules {
        name: "OpenAI",
        lenient: false,
        maps: false,
        tuples: false,
        formats: FORMATS.split_at(FORMATS.len() - 1).0,
        banned: &['"', '\n'],
        budgets: Budgets {
            optional: 0,
            properties: 5000,
            depth: 10,
            enum_values: 1000,
            characters: 120_000,
            long_enum: (250, 15_000),
            ..NO_BUDGETS
        },
        tool: Some(&TOOL),
        ..TOOL
    };

    /// Gemini's `responseJsonSchema`.
    pub const GEMINI: &'static Rules = &Rules {
        name: "Gemini",
        lenient: false,
        order: Order::Listed,
        budgets: Budgets { crowded: 180, ..NO_BUDGETS },
        tool: Some(&GEMINI_TOOL),
        ..GEMINI_TOOL
    };

    /// Chat Completions: what OpenAI's strict mode and llama.cpp's grammar converter both take.
    pub const COMPATIBLE: &'static Rules = &Rules {
        name: "an OpenAI-compatible server",
        lenient: false,
        maps: false,
        banned: Self::OPENAI.banned,
        budgets: Self::OPENAI.budgets,
        tool: Some(&COMPATIBLE_TOOL),
        ..COMPATIBLE_TOOL
    };
}
