//! `format` as an assertion in every draft. A caller's code will parse the date or address, so a wrong one is worth a
//! correction.
//!
//! The validator's own switch would also hold the schema itself to its meta-schema's formats, which refuses patterns
//! such as `[\w-.]` and references such as `#/definitions/Page<User>` that other tools write and accept.

use jsonschema::{Keyword, ValidationError, Validator};
use serde_json::{Value, json};

use super::meter::{Counted, Metered};

pub struct FormatCheck {
    name: Value,
    validator: Validator<Metered>,
}

impl FormatCheck {
    pub fn new(name: &Value) -> Result<Self, ValidationError<'static>> {
        let options = jsonschema::options_for::<Metered>().should_validate_formats(true);
        Ok(Self { name: name.clone(), validator: options.build(&json!({ "format": name }))? })
    }
}

impl<'i> Keyword<'i, Metered> for FormatCheck {
    fn validate(&self, value: Counted<&'i Value>) -> Result<(), ValidationError<'i>> {
        if self.is_valid(value) { Ok(()) } else { Err(ValidationError::custom(format!("is not a {}", self.name))) }
    }

    fn is_valid(&self, value: Counted<&'i Value>) -> bool {
        self.validator.is_valid(value)
    }
}
