//! A value that comes in two parts: some of its properties from a file, and the rest from the model.

use serde_json::{Map, Value, json};

use super::{Outline, Schema, Violation, answer};

/// What the whole of a value can miss only because some of its properties are still to come.
const RULES_OF_THE_WHOLE: [&str; 6] =
    ["required", "minProperties", "dependentRequired", "dependencies", "anyOf", "oneOf"];

impl Schema {
    /// The schema as it was written.
    pub fn source(&self) -> &Value {
        &self.source
    }

    /// Whether any part of a value has to have been seen.
    pub fn has_quoted(&self) -> bool {
        self.source.to_string().contains(r#""x-source":"quoted""#)
    }

    /// Reads some or all of a value's top-level properties.
    pub fn read_part(&self, text: &str) -> Result<Value, Vec<Violation>> {
        let part = answer::parse(text).map_err(|fault| vec![fault])?;
        if !part.is_object() {
            let message = format!(
                "must be an object with some or all of the result's properties: {}",
                self.missing(&part).join(", ")
            );
            return Err(vec![Violation::new("", "type", &message)]);
        }
        let mut faults = answer::losses(&part, text);
        if faults.is_empty() {
            faults = self.violations(&part);
        }
        if !self.missing(&part).is_empty() {
            faults.retain(|fault| !fault.path.is_empty() || !RULES_OF_THE_WHOLE.contains(&fault.rule.as_str()));
        }
        if faults.is_empty() { Ok(part) } else { Err(faults) }
    }

    /// The top-level properties that the schema lists and `part` lacks.
    pub fn missing(&self, part: &Value) -> Vec<&str> {
        Outline::root(&self.source, part).names().into_iter().filter(|name| part.get(name).is_none()).collect()
    }

    /// Those of the missing properties that a value must have.
    pub fn required(&self, part: &Value) -> Vec<&str> {
        let outline = Outline::root(&self.source, part);
        // Of alternatives, it is not known whose requirements hold.
        let has_alternatives = outline.keyword("anyOf").chain(outline.keyword("oneOf")).next().is_some();
        let lists = outline.keyword("required").take(if has_alternatives { 0 } else { usize::MAX });
        let lists: Vec<_> = lists.chain(self.source.get("required")).filter_map(Value::as_array).collect();
        self.missing(part).into_iter().filter(|name| lists.iter().copied().flatten().any(|it| it == *name)).collect()
    }

    /// A schema of only what `part` lacks, which requires nothing that `optional` has. Rules that span properties are
    /// left to the check of the whole.
    pub fn rest(&self, part: &Value, optional: &Map<String, Value>) -> String {
        let outline = Outline::root(&self.source, part);
        let missing = self.missing(part);
        let property = |name: &&str| {
            let rules: Vec<_> = outline.keyword("properties").filter_map(|all| all.get(name)).collect();
            (name.to_string(), if let [only] = rules[..] { only.clone() } else { json!({ "anyOf": rules }) })
        };
        let mut required = self.required(part);
        required.retain(|name| !optional.contains_key(*name));
        let properties: Map<_, _> = missing.iter().map(property).collect();
        let mut rest = json!({ "type": "object", "properties": properties, "required": required });
        if let Some(draft) = self.source.get("$schema") {
            rest["$schema"] = draft.clone();
        }
        // A reference may lead anywhere, also into a property that is left out.
        if rest.to_string().contains(r#""$ref":"#) {
            let mut whole = self.source.as_object().cloned().unwrap_or_default();
            whole.retain(|keyword, _| !matches!(keyword.as_str(), "$id" | "id" | "$schema"));
            rest["definitions"] = json!({ "whole": whole });
        }
        let inside = rest.to_string().replace(r##""$ref":"#/"##, r##""$ref":"#/definitions/whole/"##);
        inside.replace(r##""$ref":"#""##, r##""$ref":"#/definitions/whole""##)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rest_keeps_references_into_what_was_given() {
        let row = json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]});
        let whole = json!({"$ref": "#/$defs/all", "$defs": {"all": {"type": "object", "required": ["rows", "best"], "properties": {
            "rows": {"type": "array", "items": row}, "best": {"$ref": "#/$defs/all/properties/rows/items"},
        }}}});
        let schema = Schema::compile(&whole.to_string()).unwrap();
        let part = schema.read_part("\u{feff}{\"rows\": [{\"n\": 1}]}\r\n").unwrap();
        assert_eq!(schema.missing(&part), ["best"]);
        let rest = Schema::compile(&schema.rest(&part, &Map::new())).unwrap();
        assert!(rest.violations(&json!({"best": {"n": 1}})).is_empty());
        assert_eq!(rest.violations(&json!({"best": {"n": "1"}}))[0].path, "/best/n");
        assert_eq!(rest.violations(&json!({}))[0].rule, "required");
        assert_eq!(schema.read_part(r#"{"rows": [{}]}"#).unwrap_err()[0].path, "/rows/0");
    }
}
