//! A tool's declaration, and its arguments on their way to and from each provider.

use std::borrow::Cow;
use std::sync::OnceLock;

use serde_json::Value;
use serde_json::value::RawValue;

use super::dialect::Dialect;
use super::wire::portable_name;
use crate::schema::Plan;

/// What a dialect wraps around a declaration.
const DECLARATION_BYTES: usize = 80;

pub struct ToolSpec {
    name: String,
    wire_name: String,
    description: String,
    parameters: Value,
    size: usize,
    projected: [OnceLock<Projected>; Dialect::COUNT],
}

struct Projected {
    plan: Plan,
    declaration: Box<RawValue>,
}

impl ToolSpec {
    /// Any name and any schema will do: each provider gets a form that it takes, and calls come back in this one.
    pub fn new(name: &str, description: &str, parameters: Value) -> Self {
        Self {
            name: name.into(),
            wire_name: portable_name(name).into(),
            description: description.into(),
            size: name.len() + description.len() + parameters.to_string().len() + DECLARATION_BYTES,
            parameters,
            projected: Default::default(),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn parameters(&self) -> &Value {
        &self.parameters
    }

    /// About how many bytes it adds to a request.
    pub fn size(&self) -> usize {
        self.size
    }

    pub(super) fn wire_name(&self) -> &str {
        &self.wire_name
    }

    pub(super) fn declaration(&self, dialect: Dialect) -> &RawValue {
        &self.projected(dialect).declaration
    }

    /// The model's arguments in the tool's own shape. Those that do not fold are left for the tool to refuse.
    pub(super) fn fold(&self, dialect: Dialect, arguments: Value) -> Value {
        let plan = &self.projected(dialect).plan;
        if plan.is_identity() { arguments } else { plan.fold(arguments) }
    }

    /// Stored arguments as the model would have written them.
    pub(super) fn unfold<'a>(&self, dialect: Dialect, input: &'a Value) -> Cow<'a, Value> {
        let plan = &self.projected(dialect).plan;
        let unfolded = if plan.is_identity() { None } else { Some(plan.unfold(input).example) };
        unfolded.filter(Value::is_object).map_or(Cow::Borrowed(input), Cow::Owned)
    }

    fn projected(&self, dialect: Dialect) -> &Projected {
        self.projected[dialect as usize].get_or_init(|| {
            let plan = Plan::for_tool(&self.parameters, dialect.rules());
            Projected { declaration: dialect.declare(&self.wire_name, &self.description, plan.wire()), plan }
        })
    }
}
