//! Whether what a recipe returned can be trusted as a model's value would be.

use std::collections::HashSet;

use regex::Regex;
use serde_json::Value;

use crate::schema::Schema;
use crate::session::changes::{self, Step};
use crate::session::text::excerpt;
use crate::session::{Baseline, Tally};
use crate::sources::{self, Source};
use crate::tools::RecipeRun;

/// A longer text that stands in a script is no selector or label, but was typed there as an answer.
const LONGEST_LABEL: usize = 40;

pub struct Audit {
    value: Value,
    /// The pointers of the fields that no page showed, and of those that the request does not hold either.
    unseen: Vec<String>,
    unfounded: Vec<String>,
}

/// Calls `visit` with each scalar and empty list or record, and the way to it.
fn walk<'v>(value: &'v Value, path: &mut Vec<Step<'v>>, visit: &mut impl FnMut(&[Step<'v>], &'v Value)) {
    let steps: Vec<_> = match value {
        Value::Object(members) => members.iter().map(|(name, member)| (Step::Property(name, member), member)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(at, item)| (Step::Item(at, item), item)).collect(),
        _ => Vec::new(),
    };
    if steps.is_empty() {
        visit(path, value);
    }
    for (step, inner) in steps {
        path.push(step);
        walk(inner, path, visit);
        path.pop();
    }
}

/// `/plans/3/price` and `/plans/4/price` are one field.
fn field(pointer: &str) -> String {
    let is_index = |step: &str| !step.is_empty() && step.bytes().all(|byte| byte.is_ascii_digit());
    pointer.split('/').map(|step| if is_index(step) { "*" } else { step }).collect::<Vec<_>>().join("/")
}

fn tally<'p>(pointers: impl IntoIterator<Item = &'p String>) -> Tally {
    let mut tally = Tally::new();
    pointers.into_iter().for_each(|pointer| *tally.entry(field(pointer)).or_default() += 1);
    tally
}

/// How often each field is filled, and how often it is empty.
fn shape(value: &Value) -> (Tally, Tally) {
    let (mut filled, mut empty) = (Tally::new(), Tally::new());
    walk(value, &mut Vec::new(), &mut |path, leaf| {
        let is_empty = match leaf {
            Value::Bool(_) => false,
            Value::Number(number) => number.as_f64() == Some(0.0),
            Value::String(text) => text.trim().is_empty(),
            _ => true,
        };
        *(if is_empty { &mut empty } else { &mut filled }).entry(field(&changes::pointer(path))).or_default() += 1;
    });
    (filled, empty)
}

/// The first field that the script states instead of reading it. It would go on stating it whatever the page said.
fn written_in(value: &Value, schema: &Value, code: &str, shown: &str) -> Option<String> {
    let in_code =
        sources::check(value, schema, &[Source::new(code)]).into_iter().filter(|finding| finding.place.is_some());
    // Small whole numbers are in any script, as places and counts.
    let is_figure = |pointer: &String| {
        value.pointer(pointer).and_then(Value::as_f64).is_some_and(|it| it.abs() >= 10.0 || it.fract() != 0.0)
    };
    let (figures, (filled, _)) =
        (in_code.map(|finding| finding.pointer).filter(is_figure).collect::<Vec<_>>(), shape(value));
    let mut found =
        tally(&figures).into_iter().find(|(field, count)| 2 * count > filled[field]).map(|(field, _)| field);

    let assignment =
        r#"(\w+)["']?\s*[:=]\s*(?:(true|false|-?[\d.]+)|"([^"\n]*)"|'([^'\n]*)'|`([^`$]*)`)\s*(?:[,;}\n]|$)"#;
    let assignment = Regex::new(assignment).expect("the pattern is valid");
    let stated = assignment.captures_iter(code).map(|found| found.extract::<2>().1);
    let stated: HashSet<_> = stated.map(|[name, literal]| (name, literal.to_owned())).collect();
    walk(value, &mut Vec::new(), &mut |path, leaf| {
        let text = leaf.as_str().map_or_else(|| leaf.to_string(), Into::into);
        let is_stated = matches!(path.last(), Some(Step::Property(name, _)) if stated.contains(&(*name, text.clone())));
        let is_typed = is_stated || text.len() > LONGEST_LABEL && code.contains(&text);
        if found.is_none() && is_typed && !(leaf.is_string() && shown.contains(&text)) {
            found = Some(changes::pointer(path));
        }
    });
    found
}

impl Audit {
    /// The checks that need no earlier value. `request` is what the turn was asked.
    pub fn of(run: &RecipeRun, code: &str, request: &str, schema: &Schema) -> Result<Self, String> {
        let value: Value = serde_json::from_str(&run.returned).map_err(|_| "It did not return an object.")?;
        let violations: Vec<_> = schema.violations(&value).iter().map(ToString::to_string).collect();
        if !violations.is_empty() {
            return Err(format!("Its value does not match the schema: {}", violations.join("; ")));
        }
        let untouched = run.pages.iter().filter(|page| page.is_untouched).map(|page| page.text.as_str());
        if let Some(field) = written_in(&value, schema.source(), code, &untouched.chain([request]).collect::<String>())
        {
            return Err(format!("{field} is written into the script, and must be read from the page."));
        }
        // Once the script has run, its own words may be on the page.
        let pages = run.pages.iter().map(|page| Source {
            text: &page.text,
            url: Some(&page.url),
            echoes: Vec::from_iter((!page.is_untouched).then_some(code)),
        });
        let findings = sources::check(&value, schema.source(), &pages.collect::<Vec<_>>());
        let asked = sources::check(&value, schema.source(), &[Source::new(request)]);
        let (mut unseen, mut unfounded) = (Vec::new(), Vec::new());
        for (finding, asked) in findings.into_iter().zip(asked).filter(|(finding, _)| finding.place.is_none()) {
            if asked.place.is_none() && finding.is_quoted {
                return Err(format!("{} must be quoted, and is not on the page.", finding.pointer));
            }
            unfounded.extend(asked.place.is_none().then(|| finding.pointer.clone()));
            unseen.push(finding.pointer);
        }
        Ok(Self { value, unseen, unfounded })
    }

    /// What later runs must keep to, if this one gave the model's value. `excused` are the fields that the model did not see either.
    pub fn baseline(self, delivered: &Value, excused: &[String]) -> Result<Baseline, String> {
        if let Some(difference) = changes::differences(delivered, &self.value, 0).first() {
            let given = difference.after.map_or("something else".into(), |given| excerpt(&given.to_string(), 80));
            return Err(format!("For {} it gave {given}.", changes::pointer(&difference.path)));
        }
        if let Some(pointer) = self.unfounded.iter().find(|pointer| !excused.contains(pointer)) {
            return Err(format!("{pointer} is not on the page that it starts or ends on, so it could not be checked."));
        }
        let (filled, empty) = shape(&self.value);
        Ok(Baseline { filled, empty, unseen: tally(&self.unseen) })
    }

    /// The value, unless it is worse off than the model's or than the `last` one.
    pub fn against(self, baseline: &Baseline, last: Option<&Value>) -> Result<Value, String> {
        let count = |tally: &Tally, field: &String| tally.get(field).copied().unwrap_or(0);
        let (filled, empty) = shape(&self.value);
        let has_shrunk = |(field, before): &(&String, &usize)| 2 * count(&filled, field) <= **before;
        if let Some((field, before)) =
            baseline.filled.iter().chain(&last.map(shape).unwrap_or_default().0).find(has_shrunk)
        {
            return Err(format!("It found {} of {field}, where there were {before}.", count(&filled, field)));
        }
        for (now, before, problem) in
            [(empty, &baseline.empty, "came out empty"), (tally(&self.unseen), &baseline.unseen, "is not on the page")]
        {
            // A field that was never anything else, such as a sum, may grow with its list.
            let is_usual = |field| {
                count(before, field) > 0
                    && count(before, field) >= count(&baseline.filled, field) + count(&baseline.empty, field)
            };
            if let Some((field, _)) = now.iter().find(|(field, now)| **now > count(before, field) && !is_usual(field)) {
                return Err(format!("What it gave for {field} {problem}."));
            }
        }
        Ok(self.value)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::tools::SeenPage;

    fn audit(code: &str, page: &str, value: &Value) -> Result<Audit, String> {
        let pages = vec![SeenPage { url: "https://a.example/".into(), text: page.into(), is_untouched: true }];
        Audit::of(
            &RecipeRun { returned: value.to_string(), pages },
            code,
            "Price it.",
            &Schema::compile(r#"{"type":"object"}"#).unwrap(),
        )
    }

    #[test]
    fn an_answer_that_is_typed_into_the_script_is_refused_even_while_it_is_true() {
        for (code, value) in [
            ("const p = 47.5; return {price: p}", json!({"price": 47.5})),
            ("return {seats: 5}", json!({"seats": 5})),
            ("return {'open': true, n}", json!({"open": true})),
            ("return {mood: `calm`}", json!({"mood": "calm"})),
        ] {
            assert!(audit(code, "Team costs 47.50 for 5", &value).err().unwrap().contains("written into"), "{code}");
        }
        assert!(
            audit(
                "return {plan: 'Team', seats: +await rows.nth(5).innerText()}",
                "Team: 5",
                &json!({"plan": "Team", "seats": 5})
            )
            .is_ok()
        );
    }

    #[test]
    fn a_later_value_may_differ_but_not_be_unseen_emptier_or_much_shorter() {
        let first = json!({"prices": [11, 12, 13, 14], "sum": 50});
        let baseline = audit("", "11; 12; 13; 14", &first).unwrap().baseline(&first, &["/sum".into()]).unwrap();
        let later = |prices: Value| {
            audit("", "11; 12; 13; 15", &json!({"prices": prices, "sum": 51})).unwrap().against(&baseline, None)
        };
        assert!(later(json!([11, 12, 15])).is_ok());
        assert_eq!(later(json!([11, 12, 13, 14])).unwrap_err(), "What it gave for /prices/* is not on the page.");
        assert_eq!(later(json!([11, 12, 13, null])).unwrap_err(), "What it gave for /prices/* came out empty.");
        assert_eq!(later(json!([11, 12])).unwrap_err(), "It found 2 of /prices/*, where there were 4.");
        assert!(
            audit("", "11; 12; 13; 14", &first).unwrap().baseline(&first, &[]).unwrap_err().starts_with("/sum is not")
        );
    }
}
