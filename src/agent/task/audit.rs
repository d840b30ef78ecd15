//! Whether what a recipe returned can be trusted as a model's value would be.

use std::collections::HashSet;

use serde_json::Value;

use super::fields::{shape, tally};
use super::landmarks;
use super::typed::{unseen_prose, written_in};
use crate::schema::Schema;
use crate::session::text::excerpt;
use crate::session::{Baseline, Tally, changes};
use crate::sources::{self, Place, Source};
use crate::tools::{RecipeRun, SeenPage};

pub struct Audit<'r> {
    value: Value,
    pages: &'r [SeenPage],
    seen: Vec<(String, Place)>,
    /// The pointers of the fields that no page showed, and of those that the request does not hold either.
    unseen: Vec<String>,
    unfounded: Vec<String>,
}

impl<'r> Audit<'r> {
    /// The checks that need no earlier value. `request` is what the turn was asked.
    pub fn of(run: &'r RecipeRun, code: &str, request: &str, schema: &Schema) -> Result<Self, String> {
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
        let mut unseen = unseen_prose(&value, &findings.iter().map(|finding| &finding.pointer).collect(), &run.pages);
        let (mut seen, mut unfounded) = (Vec::new(), Vec::new());
        for (finding, asked) in findings.into_iter().zip(asked) {
            if let Some(place) = finding.place {
                seen.push((finding.pointer, place));
            } else if asked.place.is_none() && finding.is_quoted {
                return Err(format!("{} must be quoted, and is not on the page.", finding.pointer));
            } else {
                unfounded.extend(asked.place.is_none().then(|| finding.pointer.clone()));
                unseen.push(finding.pointer);
            }
        }
        Ok(Self { value, pages: &run.pages, seen, unseen, unfounded })
    }

    fn struck_out(&self) -> Tally {
        tally(self.seen.iter().filter(|(_, at)| landmarks::is_struck_out(self.pages, *at)).map(|(pointer, _)| pointer))
    }

    fn addresses(&self) -> usize {
        self.pages.iter().map(|page| &page.url).collect::<HashSet<_>>().len()
    }

    /// What later runs must keep to, if this one gave the model's value. `excused` are the fields that the model did not see either.
    pub fn baseline(self, delivered: &Value, excused: &[String]) -> Result<Baseline, String> {
        if let Some(difference) = changes::differences(delivered, &self.value, 0).first() {
            let given = difference.after.map_or("something else".into(), |given| excerpt(&given.to_string(), 80));
            return Err(format!("For {} it gave {given}.", changes::pointer(&difference.path)));
        }
        if let Some(pointer) = self.unfounded.iter().find(|pointer| !excused.contains(pointer)) {
            return Err(format!("{pointer} is on no page that it showed, so it could not be checked."));
        }
        let (filled, empty) = shape(&self.value);
        let is_list = |field: &&String| self.value.pointer(field).is_some_and(Value::is_array);
        if let Some(list) = empty.keys().find(is_list) {
            return Err(format!("{list} is empty, so nothing shows that it would find any items."));
        }
        Ok(Baseline {
            filled,
            empty,
            unseen: tally(&self.unseen),
            struck_out: self.struck_out(),
            addresses: self.addresses(),
            ..landmarks::note(&self.value, self.pages, &self.seen)
        })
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
        // A link to the next page that it no longer finds looks like the end of the list.
        if self.addresses() < baseline.addresses {
            return Err(format!("It read {} pages, where there were {}.", self.addresses(), baseline.addresses));
        }
        for (now, before, problem) in [
            (empty, &baseline.empty, "came out empty"),
            (tally(&self.unseen), &baseline.unseen, "is not on the page"),
            (self.struck_out(), &baseline.struck_out, "is struck out"),
        ] {
            // A field that was never anything else, such as a sum, may grow with its list.
            let is_usual = |field| {
                count(before, field) > 0
                    && count(before, field) >= count(&baseline.filled, field) + count(&baseline.empty, field)
            };
            if let Some((field, _)) = now.iter().find(|(field, now)| **now > count(before, field) && !is_usual(field)) {
                return Err(format!("What it gave for {field} {problem}."));
            }
        }
        landmarks::check(baseline, &self.value, self.pages).map(|()| self.value)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn audit(code: &str, page: &str, value: &Value) -> Result<Audit<'static>, String> {
        let pages = vec![SeenPage { url: "https://a.example/".into(), text: page.into(), is_untouched: true }];
        let run = Box::leak(Box::new(RecipeRun { returned: value.to_string(), pages }));
        Audit::of(run, code, "Price it.", &Schema::compile(r#"{"type":"object"}"#).unwrap())
    }

    /// Why a recipe that was kept for the first page and value is not believed on the second.
    fn doubt((page, value): (&str, Value), (later_page, later_value): (&str, Value)) -> Option<String> {
        let baseline = audit("", page, &value).unwrap().baseline(&value, &[]).unwrap();
        audit("", later_page, &later_value).unwrap().against(&baseline, None).err()
    }

    #[test]
    fn a_figure_must_keep_its_label_unit_and_currency() {
        let later = |page, price: u32| {
            doubt(("[Team e4] costs $25 a month", json!({"price": 25})), (page, json!({ "price": price })))
        };
        assert_eq!(later("30 teams joined\nAt 09:15, [Team e9] costs $30 a month. Hurry!", 30), None);
        for page in ["Solo costs $9 a month\nTeam costs $30 a month", "Team costs $9 a week", "Team costs €9 a month"]
        {
            assert!(later(page, 9).unwrap().contains("\"team costs $ a month\""), "{page}");
        }
        let renamed = ("Crew costs $26", json!({"plan": "Crew", "price": 26}));
        assert_eq!(doubt(("Team costs $25", json!({"plan": "Team", "price": 25})), renamed), None);
    }

    #[test]
    fn what_is_struck_out_or_gone_from_sight_is_not_on_the_page() {
        let prices = json!({"prices": [25, 40]});
        assert!(doubt(("$25; $40", prices.clone()), ("$25; ~~$40~~ $31", prices)).unwrap().contains("struck out"));
        let notice = json!({"notice": "We are closed on Monday for stocktaking."});
        let first = || ("We are closed on [Monday e3] for stocktaking.", notice.clone());
        assert_eq!(doubt(first(), first()), None);
        assert!(doubt(first(), ("We are open on Monday.", notice.clone())).unwrap().contains("not on the page"));
    }

    #[test]
    fn a_value_that_no_page_can_show_needs_the_same_page_and_an_empty_list_proves_nothing() {
        let later = |page| doubt(("Red kettle, in stock", json!({"inStock": true})), (page, json!({"inStock": false})));
        assert_eq!(later("Red kettle, sold out"), None);
        assert!(later("Back soon").unwrap().contains("not the one"));
        let none = json!({"jobs": []});
        assert!(audit("", "No jobs", &none).unwrap().baseline(&none, &[]).unwrap_err().starts_with("/jobs is empty"));
    }

    #[test]
    fn an_answer_that_is_typed_into_the_script_is_refused_even_while_it_is_true() {
        for (code, value) in [
            ("const p = 47.5; return {price: p}", json!({"price": 47.5})),
            ("return {seats: 5}", json!({"seats": 5})),
            ("return {'open': true, n}", json!({"open": true})),
            ("return {mood: `calm`}", json!({"mood": "calm"})),
            ("return {discount: null}", json!({"discount": null})),
            ("return {all: [{on: true}, {on: false}]}", json!({"all": [{"on": true}, {"on": false}]})),
            ("return {a: {off: null}, b: {off: +text}}", json!({"a": {"off": null}, "b": {"off": 5}})),
            ("let off = null; // off: none today\nlog('off = ?'); return {off: off}", json!({"off": null})),
            (
                "const o = {open: true}; if (o.open == x) return {open: o.open}; return {open: true}",
                json!({"open": true}),
            ),
            (
                r"const a = 'It\'s a fair price for what a small team gets out of it'; return {view: a}",
                json!({"view": "It's a fair price for what a small team gets out of it"}),
            ),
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
    fn a_field_may_start_as_a_default_that_the_page_can_change() {
        for (code, value) in [
            ("const o = {off: null}; if (el) o.off = +el.innerText; return o", json!({"off": null})),
            ("const o = {'off': null}; if (el) o['off'] = await read(); return o", json!({"off": null})),
            ("if (!el) return {off: null}; return {off: +text}", json!({"off": null})),
            ("let open = false; if (el) open = true; return {open}", json!({"open": false})),
            ("let sold = 0; for (const row of rows) if (row.sold) sold++; return {sold}", json!({"sold": 0})),
        ] {
            assert_eq!(audit(code, "Team", &value).err(), None, "{code}");
        }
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
            audit("", "11; 12; 13; 14", &first)
                .unwrap()
                .baseline(&first, &[])
                .unwrap_err()
                .starts_with("/sum is on no page")
        );
    }
}
