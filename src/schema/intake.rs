//! What a schema must be for a session to be created with it.

use std::collections::HashSet;

use jsonschema::Draft;
use serde_json::Value;

use super::check::{Checker, cost};
use super::document::{Document, address, constrains, subschemas};
use super::kinds::Kinds;
use super::text::clip;

/// The most that a schema may take as compact JSON.
pub const MAX_BYTES: usize = 64 * 1024;

/// Why a schema is refused, worded to follow the name of its field.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SchemaError {
    #[error("must be at most 64 KiB when serialized, but is {0} bytes")]
    TooLarge(usize),
    #[error("is not valid JSON: {0}")]
    NotJson(String),
    #[error(r#"the root must be an object schema: {{"type": "object", ...}}"#)]
    RootNotObject,
    #[error("$schema must name draft-04, draft-06, draft-07, 2019-09 or 2020-12, not {0}")]
    UnknownDraft(String),
    #[error("does not compile: {0}")]
    Invalid(String),
    #[error("$ref {0} does not lead to a schema inside this one; references must be local and are never fetched")]
    Reference(String),
    #[error("a $ref leads back to itself without passing through a property or an item")]
    Loop,
    #[error(r#"x-source must be "quoted" or "judged", not {0}"#)]
    Provenance(String),
    #[error("is too costly to check: {0}")]
    TooCostly(&'static str),
}

#[derive(Debug)]
pub struct Compiled {
    pub draft: Draft,
    pub checker: Checker,
    /// Roughly how many states its patterns have.
    pub pattern_weight: u64,
}

pub fn accept(text: &str) -> Result<(Value, Compiled), SchemaError> {
    if text.len() > MAX_BYTES {
        return Err(SchemaError::TooLarge(text.len()));
    }
    let source: Value = serde_json::from_str(text).map_err(|error| SchemaError::NotJson(error.to_string()))?;
    let compiled = match source.get("$schema") {
        Some(named) => compile(&source, draft_named(named)?),
        // OpenAPI 3.0 and older generators name no draft, yet spell tuples and exclusive bounds the old way.
        None => compile(&source, Draft::Draft202012).or_else(|error| {
            let older = [Draft::Draft201909, Draft::Draft4].into_iter();
            let mut faithful =
                older.filter(|draft| matches!(error, SchemaError::Invalid(_)) && ignores_nothing(*draft, &source));
            faithful.find_map(|draft| compile(&source, draft).ok()).ok_or(error)
        }),
    };
    Ok((source, compiled?))
}

fn compile(source: &Value, draft: Draft) -> Result<Compiled, SchemaError> {
    let document = Document::new(source, draft);
    if let Some(fault) = &document.fault {
        return Err(SchemaError::Invalid(clip(&fault.to_string(), 400)));
    }
    let pattern_weight = cost::review(&document)?;
    if !is_object_schema(&document, source) {
        return Err(SchemaError::RootNotObject);
    }
    let checker = Checker::new(&document.escaped(source), draft).map_err(|error| {
        let value = clip(&error.instance().to_string(), 80);
        let place = Some(error.instance_path().as_str()).filter(|path| !path.is_empty()).unwrap_or("the root");
        SchemaError::Invalid(clip(&format!("at {place}, {}", error.masked_with(value)), 400))
    })?;
    Ok(Compiled { draft, checker, pattern_weight })
}

/// Whether `draft` would heed every constraint that the newest draft does.
fn ignores_nothing(draft: Draft, source: &Value) -> bool {
    let (older, newest) = (Document::new(source, draft), Document::new(source, Draft::Draft202012));
    let (mut pending, mut seen) = (vec![source], HashSet::new());
    while let Some(schema) = pending.pop() {
        let Some(schema) = schema.as_object().filter(|new| seen.insert(address(*new))) else { continue };
        for (keyword, value) in newest.keywords(schema) {
            let inner = subschemas(keyword, value).map(|(_, inner)| inner).or(newest.target(value).map(|it| vec![it]));
            if (inner.is_some() || constrains(keyword) != Kinds::NONE) && older.get(schema, keyword).is_none() {
                return false;
            }
            pending.extend(inner.into_iter().flatten());
        }
    }
    true
}

fn draft_named(named: &Value) -> Result<Draft, SchemaError> {
    const NAMES: [(&str, Draft); 6] = [
        ("json-schema.org/draft-04/", Draft::Draft4),
        ("json-schema.org/draft-06/", Draft::Draft6),
        ("json-schema.org/draft-07/", Draft::Draft7),
        ("json-schema.org/draft/2019-09/", Draft::Draft201909),
        ("json-schema.org/draft/2020-12/", Draft::Draft202012),
        ("json-schema.org/schema", Draft::Draft202012),
    ];

    let known = NAMES.iter().find(|(name, _)| named.as_str().is_some_and(|uri| uri.contains(name)));
    known.map(|(_, draft)| *draft).ok_or_else(|| SchemaError::UnknownDraft(clip(&named.to_string(), 200)))
}

/// Follows a root `$ref`, which the cost review has shown to end.
fn is_object_schema(document: &Document<'_>, schema: &Value) -> bool {
    match schema.get("type") {
        Some(stated) => Kinds::named(stated) == Some(Kinds::OBJECT),
        None => schema.get("$ref").and_then(|it| document.target(it)).is_some_and(|it| is_object_schema(document, it)),
    }
}
